package stack

import (
	"context"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Export is an output that the other stacks of its region may import.
type Export struct {
	Region  string `json:"region"`
	Name    string `json:"name"`
	StackID string `json:"stackId"`
	Text
}

// use is a stack's hold on an export.
type use struct {
	Region  string `json:"region"`
	Export  string `json:"export"`
	StackID string `json:"stackId"`
	RootID  string `json:"rootId"`
}

var (
	exports = store.Table[Export]{Name: "stack_exports", Key: func(e *Export) store.Key {
		return store.Key{ID: e.id(), Scope: e.Region, Name: e.Name}
	}}
	uses = store.Table[use]{Name: "stack_imports", Key: func(u *use) store.Key {
		return store.Key{ID: u.id(), Scope: u.StackID}
	}}
)

func (e *Export) id() string { return e.Region + " " + e.Name }
func (u *use) id() string    { return u.StackID + " " + u.Export }

func (e *Export) atFault() fault.Resource { return fault.Resource{Type: FaultExport, ID: e.Name} }

// nameIn returns the name in a stack's ARN.
func nameIn(stackID string) string {
	_, rest, _ := strings.Cut(stackID, "/")
	name, _, _ := strings.Cut(rest, "/")
	return name
}

func findExport(tx *store.Tx, region, name string) (*Export, error) {
	export, err := exports.Named(tx, region, name)
	if export != nil || err != nil {
		return export, err
	}
	all, err := exports.ListNamed(tx, region)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(all))
	for i, other := range all {
		names[i] = other.Name
	}
	return nil, fault.NotFound(fault.Resource{Type: FaultExport, ID: name},
		"No export named %s found%s; deploy the stack that exports it first, in %s", name, fault.Suggest(name, names), region)
}

// importers returns the names of the stacks that import each export, leaving out one tree if exceptRoot is set.
func importers(tx *store.Tx, region, exceptRoot string) (map[string][]string, error) {
	all, err := uses.All(tx)
	names := map[string][]string{}
	for _, u := range all {
		if u.Region == region && u.RootID != exceptRoot {
			names[u.Export] = append(names[u.Export], nameIn(u.StackID))
		}
	}
	return names, err
}

// exportOffer is what a stack would export under one name.
type exportOffer struct {
	Text
	// unsure says that the value is not yet known.
	unsure bool
}

func offersOf(outputs []Output) map[string]exportOffer {
	offers := map[string]exportOffer{}
	for _, o := range outputs {
		if o.ExportName != "" {
			offers[o.ExportName] = exportOffer{Text: o.Text}
		}
	}
	return offers
}

// checkExports says why a stack's exports cannot become those offered, and returns the present ones.
// The imports of exceptRoot's tree do not count.
func checkExports(tx *store.Tx, s *Stack, offers map[string]exportOffer, exceptRoot string) (own []*Export, err error) {
	for name := range offers {
		other, err := exports.Named(tx, s.Region, name)
		if err != nil {
			return nil, err
		}
		if other != nil && other.StackID != s.ID {
			return nil, fault.Conflict(other.atFault(), "Export with name %s is already exported by stack %s; choose another name", name, nameIn(other.StackID))
		}
	}
	var importing map[string][]string
	for name := range offersOf(s.Outputs) {
		export, err := exports.Named(tx, s.Region, name)
		if err != nil {
			return nil, err
		}
		if export == nil || export.StackID != s.ID {
			continue
		}
		own = append(own, export)
		offer, stays := offers[name]
		if stays && (offer.unsure || offer.Value == export.Value) {
			continue
		}
		if importing == nil {
			if importing, err = importers(tx, s.Region, exceptRoot); err != nil {
				return nil, err
			}
		}
		if len(importing[name]) > 0 {
			verb := map[bool]string{true: "updated", false: "deleted"}[stays]
			return nil, fault.Conflict(export.atFault(), "Export %s cannot be %s as it is in use by %s; first delete those stacks, or update them not to import it",
				name, verb, strings.Join(importing[name], ", "))
		}
	}
	return own, nil
}

// publish gives a stack its outputs and their exports, or changes nothing. The caller stores the stack.
func (s *Stack) publish(tx *store.Tx, outputs []Output, exceptRoot string) error {
	offers := offersOf(outputs)
	own, err := checkExports(tx, s, offers, exceptRoot)
	if err != nil {
		return err
	}
	for _, export := range own {
		if err := exports.Delete(tx, export.id()); err != nil {
			return err
		}
	}
	for name, offer := range offers {
		if err := exports.Put(tx, &Export{Region: s.Region, Name: name, StackID: s.ID, Text: offer.Text}); err != nil {
			return err
		}
	}
	s.Outputs = outputs
	return nil
}

// releaseImports lets go of the exports that the stack no longer uses.
func (s *Stack) releaseImports(tx *store.Tx) error {
	held, err := uses.List(tx, s.ID)
	for _, u := range held {
		if err == nil && !slices.Contains(s.Imports, u.Export) {
			err = uses.Delete(tx, u.id())
		}
	}
	return err
}

// Exports returns a region's exports, by name.
func (e *Engine) Exports(ctx context.Context, region string) ([]*Export, error) {
	return store.Read(ctx, e.DB, func(tx *store.Tx) ([]*Export, error) { return exports.ListNamed(tx, region) })
}

// Importers returns the names of the stacks that import an export.
func (e *Engine) Importers(ctx context.Context, region, export string) ([]string, error) {
	names, err := store.Read(ctx, e.DB, func(tx *store.Tx) (map[string][]string, error) { return importers(tx, region, "") })
	return names[export], err
}

package stack

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/store"
)

// Get returns the stack of a name or an ARN. Only an ARN finds a deleted one.
func (e *Engine) Get(ctx context.Context, region, nameOrID string) (*Stack, error) {
	return store.Read(ctx, e.DB, func(tx *store.Tx) (*Stack, error) { return find(tx, region, nameOrID) })
}

// List returns a region's stacks, nested and deleted ones too, newest first.
func (e *Engine) List(ctx context.Context, region string) ([]*Stack, error) {
	all, err := store.Read(ctx, e.DB, func(tx *store.Tx) ([]*Stack, error) { return stacks.List(tx, region) })
	slices.Reverse(all)
	return all, err
}

// ListEverywhere returns the stacks of every region, oldest first.
func (e *Engine) ListEverywhere(ctx context.Context) ([]*Stack, error) {
	return store.Read(ctx, e.DB, stacks.All)
}

// Resources returns one resource for each logical id of a stack, in the order
// of those: the live one or, failing that, the oldest that is left.
func (e *Engine) Resources(ctx context.Context, s *Stack) (shown []*Resource, err error) {
	all, err := store.Read(ctx, e.DB, func(tx *store.Tx) ([]*Resource, error) { return resources.List(tx, s.ID) })
	for _, group := range byLogicalID(all) {
		shown = append(shown, group[0])
	}
	slices.SortFunc(shown, func(a, b *Resource) int { return strings.Compare(a.LogicalID, b.LogicalID) })
	return shown, err
}

// Template returns the text of a stack's template, or with a change set that of the change set's.
// It is empty for a stack under review, and for a nested change set.
func (e *Engine) Template(ctx context.Context, s *Stack, c *ChangeSet) (string, error) {
	id := ""
	if c != nil {
		id = c.DeploymentID
	} else {
		id = s.Target
	}
	d, err := store.Read(ctx, e.DB, func(tx *store.Tx) (*deployment, error) { return deployments.Get(tx, id) })
	if d == nil {
		return "", err
	}
	return d.Text, nil
}

// Notice is something that has no effect here, or that would fail on AWS.
type Notice struct {
	// Resource is the path to the resource that it is about, such as Network/Subnet, or "" for one of a template.
	Resource string `json:"resource,omitempty"`
	Type     string `json:"type,omitempty"`
	Message  string `json:"message"`
}

// Notices returns those of a stack and of all that are nested in it: its templates', then its resources'.
// One that a template's check already gave for a resource is not repeated.
func (e *Engine) Notices(ctx context.Context, top *Stack) (notices []Notice, err error) {
	err = e.DB.View(ctx, func(tx *store.Tx) error {
		all, err := tree(tx, top, liveOnly)
		var ofResources []Notice
		for _, s := range all {
			d, readErr := deployments.Get(tx, s.Target)
			if err = errors.Join(err, readErr); d == nil {
				continue
			}
			for _, message := range d.Notices {
				if notice := (Notice{Message: message}); !slices.Contains(notices, notice) {
					notices = append(notices, notice)
				}
			}
			err = errors.Join(err, eachResource(tx, s, func(r *Resource) error {
				for _, message := range r.Notices {
					if r.Live && !isAmong(d.Notices, r.LogicalID, message) {
						ofResources = append(ofResources, Notice{s.pathTo(r.LogicalID), r.Type, message})
					}
				}
				return nil
			}))
		}
		notices = append(notices, ofResources...)
		return err
	})
	return notices, err
}

func isAmong(ofTemplate []string, logicalID, message string) bool {
	return slices.ContainsFunc(ofTemplate, func(notice string) bool {
		return strings.HasSuffix(notice, message) && (strings.Contains(notice, "Resources."+logicalID+".") || strings.Contains(notice, "Resources."+logicalID+":"))
	})
}

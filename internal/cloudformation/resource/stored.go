package resource

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Stored is the Handler of a type whose work is one transaction. It keeps each
// resource's properties, and sees to tokens, reads and listings.
//
// P is a struct with those of the type's properties that the functions use,
// under the schema's names. Each top-level property that a function changes in
// it is stored; the rest read back as they were written. Any function may be nil.
type Stored[P any] struct {
	// OnCreate sets the identifier's properties and the read-only ones. It may be
	// followed by an Exists fault, which undoes what it did, if the identifier is taken.
	OnCreate func(tx *store.Tx, call Call, p *P) error
	// OnUpdate is given in p the wanted properties, with the read-only and
	// create-only ones of old.
	OnUpdate func(tx *store.Tx, call Call, old, p *P) error
	// OnDelete may fail with a NotFound fault, which is success.
	OnDelete func(tx *store.Tx, call Call, p *P) error
	// OnRead brings p up to date with what another API may have changed, or fails
	// with a NotFound fault if that deleted the resource. It must not write. A
	// type that has it refuses a taken identifier itself, in OnCreate.
	OnRead func(tx *store.Tx, region string, p *P) error
	// Notices returns those that depend on a resource's properties.
	Notices func(p *P) []string
}

// Create implements Handler.
func (s Stored[P]) Create(ctx context.Context, r Request) (Result, error) {
	return once(ctx, r, "create", func(tx *store.Tx) (Result, error) {
		model, p, err := edit(r.Properties, func(p *P) error {
			if s.OnCreate == nil {
				return nil
			}
			return s.OnCreate(tx, r.Call, p)
		})
		if err != nil {
			return Result{}, err
		}
		values, err := schema.Decode(model)
		if err != nil {
			return Result{}, err
		}
		if r.Identifier = r.Schema.IdentifierOf(values); r.Identifier == "" {
			return Result{}, fmt.Errorf("a new %s has no %s", r.Type, strings.Join(r.Schema.Identifier, " or "))
		}
		// With OnRead the resource lives elsewhere, which has refused a duplicate:
		// a row here is of one that another API deleted.
		if taken, err := r.Written(tx); err != nil {
			return Result{}, err
		} else if taken != nil && s.OnRead == nil {
			return Result{}, fault.Exists(r.resource(), "the %s %s exists already; choose another name, or delete that one", r.Type, r.Identifier)
		}
		return s.result(model, p), r.Keep(tx, model)
	})
}

// Read implements Handler.
func (s Stored[P]) Read(ctx context.Context, r Request) (Result, error) {
	return store.Read(ctx, r.db, func(tx *store.Tx) (Result, error) {
		model, p, err := s.current(tx, r)
		if err != nil {
			return Result{}, err
		}
		return s.result(model, p), nil
	})
}

// Update implements Handler.
func (s Stored[P]) Update(ctx context.Context, r Request) (Result, error) {
	return once(ctx, r, "update", func(tx *store.Tx) (Result, error) {
		before, old, err := s.current(tx, r)
		if err != nil {
			return Result{}, err
		}
		wanted, err := r.Schema.CarryOver(before, r.Properties)
		if err != nil {
			return Result{}, err
		}
		model, p, err := edit(wanted, func(p *P) error {
			if s.OnUpdate == nil {
				return nil
			}
			return s.OnUpdate(tx, r.Call, old, p)
		})
		if err != nil {
			return Result{}, err
		}
		result := s.result(model, p)
		result.Identifier = r.Identifier
		return result, r.Keep(tx, model)
	})
}

// Delete implements Handler.
func (s Stored[P]) Delete(ctx context.Context, r Request) error {
	_, err := once(ctx, r, "delete", func(tx *store.Tx) (Result, error) {
		_, p, err := s.current(tx, r)
		if err == nil && s.OnDelete != nil {
			err = s.OnDelete(tx, r.Call, p)
		}
		if err != nil && !fault.Is(err, fault.KindNotFound) {
			return Result{}, err
		}
		return Result{}, r.Forget(tx)
	})
	return err
}

// List implements Handler. It leaves out resources that differ from the filter.
func (s Stored[P]) List(ctx context.Context, r Request) ([]string, error) {
	filter, err := schema.Decode(r.Properties)
	if err != nil {
		return nil, err
	}
	return store.Read(ctx, r.db, func(tx *store.Tx) (identifiers []string, err error) {
		all, err := rows.List(tx, r.scope())
		if err != nil {
			return nil, err
		}
		for _, row := range all {
			r.Identifier = row.Identifier
			model, _, err := s.current(tx, r)
			if fault.Is(err, fault.KindNotFound) {
				continue
			} else if err != nil {
				return nil, err
			}
			if values, err := schema.Decode(model); err != nil {
				return nil, err
			} else if hasAll(values, filter) {
				identifiers = append(identifiers, row.Identifier)
			}
		}
		return identifiers, nil
	})
}

func hasAll(values, filter map[string]any) bool {
	for name, value := range filter {
		if !reflect.DeepEqual(values[name], value) {
			return false
		}
	}
	return true
}

func (s Stored[P]) current(tx *store.Tx, r Request) (json.RawMessage, *P, error) {
	model, err := r.Written(tx)
	if err != nil {
		return nil, nil, err
	}
	if model == nil {
		return nil, nil, r.NotFound()
	}
	return edit(model, func(p *P) error {
		if s.OnRead == nil {
			return nil
		}
		return s.OnRead(tx, r.Region, p)
	})
}

func (s Stored[P]) result(model json.RawMessage, p *P) Result {
	result := Result{Properties: model}
	if s.Notices != nil {
		result.Notices = s.Notices(p)
	}
	return result
}

// edit runs change on a model as a P, and returns the model with the top-level
// properties that it changed.
func edit[P any](model json.RawMessage, change func(*P) error) (json.RawMessage, *P, error) {
	p := new(P)
	var all, before, after map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(model, p), json.Unmarshal(model, &all), json.Unmarshal(schema.Encode(p), &before)); err != nil {
		return nil, nil, err
	}
	if err := change(p); err != nil {
		return nil, nil, err
	}
	if err := json.Unmarshal(schema.Encode(p), &after); err != nil {
		return nil, nil, err
	}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after)) {
		switch {
		case bytes.Equal(before[name], after[name]):
		case after[name] == nil || string(after[name]) == "null":
			delete(all, name)
		default:
			all[name] = after[name]
		}
	}
	return schema.Encode(all), p, nil
}

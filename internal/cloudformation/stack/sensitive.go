package stack

import (
	"context"
	"slices"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// sensitiveValue is a NoEcho value or a resolved secret that some stack has been
// given. It outlasts the stack, as the logs and the retained resources that have it do.
type sensitiveValue struct {
	ID    string `json:"id"`
	Value string `json:"value"`
}

var sensitiveValues = store.Table[sensitiveValue]{Name: "sensitive_values", Key: func(v *sensitiveValue) store.Key { return store.Key{ID: v.ID} }}

// LoadSensitive fills Options.Sensitive from the store. It is to be called before anything is shown.
func (e *Engine) LoadSensitive(ctx context.Context) error {
	all, err := store.Read(ctx, e.DB, sensitiveValues.All)
	for _, stored := range all {
		e.Sensitive.Add(stored.Value)
	}
	return err
}

// rememberSensitive has what a template has been given so far masked from now on. It
// comes before a value goes to any resource, so that no crash leaves one unknown.
func (e *Engine) rememberSensitive(ctx context.Context, bound *template.Bound) error {
	e.remembering.Lock()
	defer e.remembering.Unlock()
	fresh := slices.DeleteFunc(bound.Secrets(), e.Sensitive.Has)
	if len(fresh) == 0 {
		return nil
	}
	err := e.DB.Update(ctx, func(tx *store.Tx) error {
		for _, value := range fresh {
			if err := sensitiveValues.Put(tx, &sensitiveValue{ids.Hex(24), value}); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		e.Sensitive.Add(fresh...)
	}
	return err
}

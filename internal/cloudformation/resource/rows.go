package resource

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// row is the properties of one resource. Its JSON names are a stored format.
type row struct {
	Scope      string          `json:"scope"`
	Identifier string          `json:"identifier"`
	Properties json.RawMessage `json:"properties"`
}

var rows = store.Table[row]{Name: "resources", Key: func(r *row) store.Key {
	return store.Key{ID: r.Scope + " " + r.Identifier, Scope: r.Scope}
}}

func scope(typeName, region string) string { return typeName + "/" + region }

func (r Request) scope() string {
	if r.Schema.Global {
		return scope(r.Schema.Name, "")
	}
	return scope(r.Schema.Name, r.Region)
}

func (r Request) resource() fault.Resource { return fault.Resource{Type: r.Type, ID: r.Identifier} }

// NotFound is the fault for a request whose resource does not exist.
func (r Request) NotFound() error {
	return fault.NotFound(r.resource(), "there is no %s %q in %s", r.Type, r.Identifier, r.Region)
}

// DB returns the store, for a handler that uses Keep, Written and Forget.
func (r Request) DB() *store.DB { return r.db }

// Keep stores properties under the request's identifier.
func (r Request) Keep(tx *store.Tx, properties json.RawMessage) error {
	return rows.Put(tx, &row{r.scope(), r.Identifier, properties})
}

// Written returns what Keep stored, or nil.
func (r Request) Written(tx *store.Tx) (json.RawMessage, error) {
	found, err := rows.Get(tx, r.scope()+" "+r.Identifier)
	if found == nil {
		return nil, err
	}
	return found.Properties, nil
}

// Forget removes what Keep stored.
func (r Request) Forget(tx *store.Tx) error { return rows.Delete(tx, r.scope()+" "+r.Identifier) }

// Load returns the kept properties of a resource, write-only ones too, or nil.
// The region of a global type is "".
func Load[P any](tx *store.Tx, typeName, region, identifier string) (*P, error) {
	found, err := rows.Get(tx, scope(typeName, region)+" "+identifier)
	if found == nil {
		return nil, err
	}
	p := new(P)
	return p, json.Unmarshal(found.Properties, p)
}

// tokenLifetime is how long a server may be down and still finish what it began.
const tokenLifetime = 90 * 24 * time.Hour

// tokenUse is the outcome of a change. Its JSON names are a stored format.
type tokenUse struct {
	ID         string          `json:"id"`
	Day        string          `json:"day"`
	Identifier string          `json:"identifier,omitempty"`
	Properties json.RawMessage `json:"properties,omitempty"`
	Notices    []string        `json:"notices,omitempty"`
}

var tokenUses = store.Table[tokenUse]{Name: "resource_tokens", Key: func(u *tokenUse) store.Key {
	return store.Key{ID: u.ID, Scope: u.Day}
}}

// once runs change in one transaction with the request's token. A repeat of the
// request returns the first result.
func once(ctx context.Context, r Request, operation string, change func(*store.Tx) (Result, error)) (Result, error) {
	// A repeat must tell what the first call made even if it is cancelled.
	return store.Write(context.WithoutCancel(ctx), r.db, func(tx *store.Tx) (Result, error) {
		id := strings.Join([]string{r.scope(), operation, r.Identifier, r.Token}, " ")
		if use, err := tokenUses.Get(tx, id); err != nil {
			return Result{}, err
		} else if use != nil {
			return Result{Identifier: use.Identifier, Properties: use.Properties, Notices: use.Notices}, nil
		}
		result, err := change(tx)
		if err != nil {
			return Result{}, err
		}
		// Write-only properties may be secrets, which must not outlive their resource.
		told, err := r.complete(result)
		if err != nil {
			return Result{}, err
		}
		now := time.Now().UTC()
		if err := tokenUses.DeleteScopesBefore(tx, now.Add(-tokenLifetime).Format(time.DateOnly)); err != nil {
			return Result{}, err
		}
		return result, tokenUses.Put(tx, &tokenUse{id, now.Format(time.DateOnly), told.Identifier, told.Properties, told.Notices})
	})
}

package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Quotas are the limits that an operator may change.
type Quotas struct {
	ClustersPerRegion, GroupsPerCluster, QueuesPerCluster int
}

// Options configures a Service.
type Options struct {
	// DiskGiB is the size of an instance's disk, unless its launch template has one.
	DiskGiB int
	DB      *store.DB
	Types   *instancetype.Catalog
	Quotas  Quotas
	// Hosts has an entry for each provider, the default one first.
	Hosts []Host
	// HasImage reports whether the image store has an id.
	HasImage func(id string) (bool, error)
	// Changed is told the id of a cluster for which there is new work.
	Changed func(clusterID string)
}

// Service is the one way in to clusters, for every API.
type Service struct {
	options Options
	// live spares each pass the decoding of thousands of instances that have not changed.
	live      store.Memo[Instance]
	startedAt time.Time
	// stoppingUntil is nil until HoldLaunches is called.
	stoppingUntil atomic.Pointer[time.Time]
}

// NewService returns a Service.
func NewService(options Options) *Service {
	return &Service{options: options, startedAt: time.Now(), live: store.Memo[Instance]{AlikeFrom: "compute"}}
}

// Call is the scope and the client token, if any, of a request to change something.
type Call struct {
	Region string
	Token  string
}

// tokenLifetime is the least time for which a client token is honoured.
const tokenLifetime = 7 * 24 * time.Hour

// tokenUse is the first successful call with a client token.
type tokenUse struct {
	ID      string          `json:"id"`
	Day     string          `json:"day"`
	Request string          `json:"request"` // a digest
	Result  json.RawMessage `json:"result"`
}

var tokenUses = store.Table[tokenUse]{Name: "client_tokens", Key: func(u *tokenUse) store.Key {
	return store.Key{ID: u.ID, Scope: u.Day}
}}

// mutate runs change and saves the record that it returns, in one transaction
// with the call's token. A repeat of the call returns that first result.
func mutate[R record](ctx context.Context, s *Service, call Call, operation string, request any,
	change func(tx *store.Tx, now time.Time) (R, error),
) (R, error) {
	result, err := store.Write(ctx, s.options.DB, func(tx *store.Tx) (result R, err error) {
		now := time.Now().UTC()
		use := tokenUse{
			ID: strings.Join([]string{call.Region, operation, call.Token}, " "), Day: now.Format(time.DateOnly), Request: digest(request),
		}
		if call.Token != "" {
			if replayed, err := replay(tx, call.Token, use, &result); replayed || err != nil {
				return result, err
			}
		}
		if result, err = change(tx, now); err != nil {
			return result, err
		}
		if err := result.save(tx); err != nil || call.Token == "" {
			return result, err
		}
		if use.Result, err = json.Marshal(result); err != nil {
			return result, err
		}
		if err := tokenUses.DeleteScopesBefore(tx, now.Add(-tokenLifetime).Format(time.DateOnly)); err != nil {
			return result, err
		}
		return result, tokenUses.Put(tx, &use)
	})
	if err == nil {
		s.options.Changed(result.resource().ClusterID)
	}
	return result, err
}

func replay(tx *store.Tx, token string, use tokenUse, result any) (bool, error) {
	var bad fault.List
	checkLength(&bad, "clientToken", token, 8, 100)
	if bad.Err() != nil {
		return false, bad.Err()
	}
	first, err := tokenUses.Get(tx, use.ID)
	if first == nil {
		return false, err
	}
	if first.Request != use.Request {
		return false, fault.Conflict(fault.Resource{Type: "ClientToken", ID: token},
			"clientToken %q was used before with other parameters; send a new token, or the same parameters", token)
	}
	return true, json.Unmarshal(first.Result, result)
}

func digest(v any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(v) // only plain data is given, and a hash never fails
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Finish ends a resource's operation. With a failure, an update is rolled back;
// without one, a deleted resource is forgotten.
func (s *Service) Finish(ctx context.Context, id string, failure *ErrorInfo) error {
	return s.options.DB.Update(ctx, func(tx *store.Tx) error {
		rec, err := findRecord(tx, id)
		if err != nil || rec == nil || !rec.resource().Status.InProgress() {
			return err
		}
		r := rec.resource()
		if r.Status == Deleting && failure == nil {
			return rec.remove(tx)
		}
		rec.settle(failure == nil)
		failed := map[Status]Status{Creating: CreateFailed, Updating: UpdateFailed, Deleting: DeleteFailed}[r.Status]
		r.begin(Active, time.Now().UTC())
		if failure != nil {
			r.Status, r.Errors = failed, []ErrorInfo{*failure}
		}
		return rec.save(tx)
	})
}

// edit changes one stored value, unless it has gone.
func edit[T any](ctx context.Context, s *Service, table store.Table[T], id string, change func(*T)) error {
	return s.options.DB.Update(ctx, func(tx *store.Tx) error {
		value, err := table.Get(tx, id)
		if value == nil {
			return err
		}
		change(value)
		return table.Put(tx, value)
	})
}

// Paging selects a part of a listing.
type Paging struct {
	Token string
	// Size is 0 for PCS's default of 10.
	Size int
}

func list[T any](tx *store.Tx, table store.Table[T], scope string, paging Paging) (store.Page[T], error) {
	size := cmp.Or(paging.Size, 10)
	if size < 1 || size > 100 {
		return store.Page[T]{}, fault.Invalid("maxResults", "must be from 1 to 100, not %d", size)
	}
	return table.Page(tx, scope, paging.Token, size)
}

// find looks a resource up by name or id. It returns nil if there is none.
func find[T any](tx *store.Tx, table store.Table[T], scope, field, identifier string) (*T, error) {
	identifierForm := childIdentifierForm
	if table.Name == clusters.Name {
		identifierForm = clusterIdentifierForm
	}
	if !identifierForm().MatchString(identifier) {
		return nil, fault.Invalid(field, "%q is neither a name nor an id such as pcs_abc123de45", identifier)
	}
	if !strings.HasPrefix(identifier, "pcs_") {
		return table.Named(tx, scope, identifier)
	}
	found, err := table.Get(tx, identifier)
	if found == nil || table.Key(found).Scope != scope {
		return nil, err
	}
	return found, nil
}

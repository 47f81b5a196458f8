package awstypes_test

import (
	"database/sql"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/resource/awstypes"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/provider/memory"
)

const region = "eu-west-1"

// world is a registry on an empty store, and a stack's worth of resources in it.
type world struct {
	*resource.Registry
	t       *testing.T
	path    string
	db      *store.DB
	shares  *memory.Provider
	buckets *s3.Store
	stack   resource.Call
	calls   int
	byName  map[string]*made
}

type made struct {
	resource.Result
	typ        string
	properties json.RawMessage
}

func newWorld(t *testing.T) *world {
	w := &world{
		t: t, path: filepath.Join(t.TempDir(), "state.db"), shares: memory.New(memory.Options{}),
		stack: resource.Call{Region: region, StackName: "demo"}, byName: map[string]*made{},
	}
	w.db = apitest.Call(store.Open(t.Context(), w.path)).OK(t)
	t.Cleanup(func() { _ = w.db.Close() })
	w.buckets = apitest.Call(s3.Open(s3.Options{DB: w.db, Dir: t.TempDir()})).OK(t)
	w.Registry = resource.NewRegistry(w.db, awstypes.Types(filesystem.Storage{DB: w.db, Shares: w.shares}, w.buckets), awstypes.Refusals())
	return w
}

// call returns one with a new token.
func (w *world) call(name string) resource.Call {
	w.calls++
	call := w.stack
	call.LogicalID, call.Token = name, strconv.Itoa(w.calls)
	return call
}

// resolve replaces ${NAME} with a resource's Ref, and ${NAME.ATTRIBUTE} with an attribute.
func (w *world) resolve(text string) string {
	return os.Expand(text, func(reference string) string {
		name, attribute, isAttribute := strings.Cut(reference, ".")
		if !isAttribute {
			return w.byName[name].Ref
		}
		value, ok := w.byName[name].Attributes[attribute]
		if !ok {
			w.t.Fatalf("%s has no value", reference)
		}
		return strings.Trim(string(value), `"`)
	})
}

func (w *world) tryCreate(call resource.Call, typ, properties string) (*made, error) {
	m := &made{typ: "AWS::" + typ, properties: json.RawMessage(w.resolve(properties))}
	var err error
	m.Result, err = w.Create(w.t.Context(), call, m.typ, m.properties)
	w.byName[call.LogicalID] = m
	return m, err
}

func (w *world) create(name, typ, properties string) *made {
	w.t.Helper()
	return apitest.Call(w.tryCreate(w.call(name), typ, properties)).OK(w.t)
}

// changed returns a resource's properties with some replaced. A null removes one.
func (w *world) changed(name, change string) json.RawMessage {
	var all map[string]json.RawMessage
	w.ok(json.Unmarshal(w.byName[name].properties, &all))
	w.ok(json.Unmarshal([]byte(w.resolve(change)), &all))
	return apitest.Call(json.Marshal(all)).OK(w.t)
}

func (w *world) update(name, change string) {
	w.t.Helper()
	m, properties := w.byName[name], w.changed(name, change)
	m.Result = apitest.Call(w.Update(w.t.Context(), w.call(name), m.typ, m.Identifier, m.properties, properties)).OK(w.t)
	m.properties = properties
}

func (w *world) delete(call resource.Call) error {
	m := w.byName[call.LogicalID]
	return w.Delete(w.t.Context(), call, m.typ, m.Identifier, m.properties)
}

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) fails(err error, words string) {
	w.t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		w.t.Errorf("got error %v, want one with %q", err, words)
	}
}

// look calls one of package account's look-ups with a reference resolved.
func look[T any](w *world, get func(tx *store.Tx, region, id string) (T, error), id string) T {
	w.t.Helper()
	return apitest.Call(store.Read(w.t.Context(), w.db, func(tx *store.Tx) (T, error) { return get(tx, region, w.resolve(id)) })).OK(w.t)
}

// rows returns the documents of some tables, or of every table that holds resources.
func (w *world) rows(tables ...string) (rows []string) {
	if tables == nil {
		tables = []string{"records", "resources", "buckets"}
	}
	db := apitest.Call(sql.Open("sqlite", "file:"+w.path+"?mode=ro")).OK(w.t)
	defer db.Close()
	for _, table := range tables {
		// A region is noted for good once it has had a file system.
		found := apitest.Call(db.QueryContext(w.t.Context(), "SELECT id || ' ' || doc FROM "+table+" WHERE scope != ?", account.TypePoolRegion+"/")).OK(w.t)
		for found.Next() {
			var row string
			w.ok(found.Scan(&row))
			rows = append(rows, row)
		}
		w.ok(found.Err())
	}
	slices.Sort(rows)
	return rows
}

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

// fixture is a registry on an empty store, and a stack's worth of resources in it.
type fixture struct {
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

func newFixture(t *testing.T) *fixture {
	f := &fixture{
		t: t, path: filepath.Join(t.TempDir(), "state.db"), shares: memory.New(memory.Options{}),
		stack: resource.Call{Region: region, StackName: "demo"}, byName: map[string]*made{},
	}
	f.db = apitest.Call(store.Open(t.Context(), f.path)).OK(t)
	t.Cleanup(func() { _ = f.db.Close() })
	f.buckets = apitest.Call(s3.Open(s3.Options{DB: f.db, Dir: t.TempDir()})).OK(t)
	f.Registry = resource.NewRegistry(f.db, awstypes.Types(filesystem.Storage{DB: f.db, Shares: f.shares}, f.buckets), awstypes.Refusals())
	return f
}

// call returns one with a new token.
func (f *fixture) call(name string) resource.Call {
	f.calls++
	call := f.stack
	call.LogicalID, call.Token = name, strconv.Itoa(f.calls)
	return call
}

// resolve replaces ${NAME} with a resource's Ref, and ${NAME.ATTRIBUTE} with an attribute.
func (f *fixture) resolve(text string) string {
	return os.Expand(text, func(reference string) string {
		name, attribute, isAttribute := strings.Cut(reference, ".")
		if !isAttribute {
			return f.byName[name].Ref
		}
		value, ok := f.byName[name].Attributes[attribute]
		if !ok {
			f.t.Fatalf("%s has no value", reference)
		}
		return strings.Trim(string(value), `"`)
	})
}

func (f *fixture) tryCreate(call resource.Call, typ, properties string) (*made, error) {
	m := &made{typ: "AWS::" + typ, properties: json.RawMessage(f.resolve(properties))}
	var err error
	m.Result, err = f.Create(f.t.Context(), call, m.typ, m.properties)
	f.byName[call.LogicalID] = m
	return m, err
}

func (f *fixture) create(name, typ, properties string) *made {
	f.t.Helper()
	return apitest.Call(f.tryCreate(f.call(name), typ, properties)).OK(f.t)
}

// changed returns a resource's properties with some replaced. A null removes one.
func (f *fixture) changed(name, change string) json.RawMessage {
	var all map[string]json.RawMessage
	f.ok(json.Unmarshal(f.byName[name].properties, &all))
	f.ok(json.Unmarshal([]byte(f.resolve(change)), &all))
	return apitest.Call(json.Marshal(all)).OK(f.t)
}

func (f *fixture) update(name, change string) {
	f.t.Helper()
	m, properties := f.byName[name], f.changed(name, change)
	m.Result = apitest.Call(f.Update(f.t.Context(), f.call(name), m.typ, m.Identifier, m.properties, properties)).OK(f.t)
	m.properties = properties
}

func (f *fixture) delete(call resource.Call) error {
	m := f.byName[call.LogicalID]
	return f.Delete(f.t.Context(), call, m.typ, m.Identifier, m.properties)
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) fails(err error, words string) {
	f.t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		f.t.Errorf("got error %v, want one with %q", err, words)
	}
}

// look calls one of package account's look-ups with a reference resolved.
func look[T any](f *fixture, get func(tx *store.Tx, region, id string) (T, error), id string) T {
	f.t.Helper()
	return apitest.Call(store.Read(f.t.Context(), f.db, func(tx *store.Tx) (T, error) { return get(tx, region, f.resolve(id)) })).OK(f.t)
}

// rows returns the documents of some tables, or of every table that holds resources.
func (f *fixture) rows(tables ...string) (rows []string) {
	if tables == nil {
		tables = []string{"records", "resources", "buckets"}
	}
	db := apitest.Call(sql.Open("sqlite", "file:"+f.path+"?mode=ro")).OK(f.t)
	defer db.Close()
	for _, table := range tables {
		// A region is noted for good once it has had a file system.
		found := apitest.Call(db.QueryContext(f.t.Context(), "SELECT id || ' ' || doc FROM "+table+" WHERE scope != ?", account.TypePoolRegion+"/")).OK(f.t)
		for found.Next() {
			var row string
			f.ok(found.Scan(&row))
			rows = append(rows, row)
		}
		f.ok(found.Err())
	}
	slices.Sort(rows)
	return rows
}

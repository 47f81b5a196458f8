package resource

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const (
	diskType = "Test::Lab::Disk"
	region   = "us-east-1"
)

func diskSchema() schema.Schema {
	properties := schema.Properties{
		"Class":    schema.String(),
		"Name":     schema.String().Generated(schema.Naming{Longest: 30}),
		"Password": schema.String().WriteOnly(),
		"Serial":   schema.String().ReadOnly(),
		"Size":     schema.Integer().Required(),
		"Tags":     schema.TagMap(),
		"Zones":    schema.Strings().CreateOnly(),
	}
	return schema.Schema{Name: diskType, Identifier: []string{"Name"}, Ref: "Serial", Properties: properties}
}

func equal[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func refuses(t *testing.T, err error, kind fault.Kind, words string) {
	t.Helper()
	if !fault.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a fault of kind %d with %q", err, kind, words)
	}
}

func TestGeneratedNamesFit(t *testing.T) {
	form := regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*[A-Za-z0-9]$`)
	rapid.Check(t, func(t *rapid.T) {
		naming := schema.Naming{Longest: rapid.IntRange(16, 64).Draw(t, "longest"), Brief: rapid.Bool().Draw(t, "brief")}
		part := rapid.StringMatching(`[a-zA-Z0-9_é-]{0,80}`)
		call := Call{Token: "1", StackName: part.Draw(t, "stack"), LogicalID: part.Draw(t, "id")}
		name := GenerateName(naming, call, diskType)
		if len(name) > naming.Longest || !form.MatchString(name) || name != GenerateName(naming, call, diskType) {
			t.Fatalf("the name is %q", name)
		}
		if call.Token = "2"; name == GenerateName(naming, call, diskType) {
			t.Fatalf("another token gives %q too", name)
		}
	})
}

func TestUnknownTypesAndAttributesAreExplained(t *testing.T) {
	r := NewRegistry(nil, []Type{{Schema: diskSchema()}, {Schema: schema.Schema{Name: "Custom::*"}}}, []Refusal{{"Test::Tape::*", "tapes are gone"}})
	for name, want := range map[string]string{
		"Test::Lab::Dsik": "did you mean Test::Lab::Disk?", "Test::Tape::Reel": "tapes are gone",
		"Test::Lab::Printer": "list-types", "Custom::": "list-types",
	} {
		_, err := r.Schema(name)
		refuses(t, err, fault.KindInvalid, want)
	}
	_, err := r.Schema("Custom::Lookup")
	equal(t, "a custom type", err, nil)
	_, err = new(diskSchema()).Attribute("Cerial")
	refuses(t, err, fault.KindInvalid, "did you mean Serial?")
}

type disk struct {
	Serial string
	Size   int
}

// lab has a stored type whose functions count their calls.
type lab struct {
	*Registry
	t     *testing.T
	calls int
}

func newLab(t *testing.T) *lab {
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	l := &lab{t: t}
	l.Registry = NewRegistry(db, []Type{{diskSchema(), Stored[disk]{
		OnCreate: func(_ *store.Tx, _ Call, p *disk) error { l.calls++; p.Serial = fmt.Sprint("s", l.calls); return nil },
		OnUpdate: func(_ *store.Tx, _ Call, old, p *disk) error {
			if l.calls++; p.Size < old.Size {
				return fault.Invalid("Size", "cannot shrink")
			}
			return nil
		},
	}}}, nil)
	return l
}

func (l *lab) ok(result Result, err error) Result {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
	return result
}

func call(token string) Call { return Call{Region: region, Token: token} }

func TestStoredResourceLivesOncePerToken(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	inStack := Call{Region: region, Token: "1", StackName: "lab", LogicalID: "Scratch", StackTags: map[string]string{"team": "hpc", "own": "stack's"}}
	first := json.RawMessage(`{"Size": "2", "Class": "fast", "Password": "hunter2", "Tags": {"own": "mine"}}`)
	made := l.ok(l.Create(ctx, inStack, diskType, first))
	name := made.Identifier
	equal(t, "the name's start", strings.HasPrefix(name, "lab-Scratch-"), true)
	equal(t, "the model", string(made.Properties), `{"Class":"fast","Name":"`+name+`","Serial":"s1","Size":2,"Tags":{"own":"mine","team":"hpc"}}`)
	equal(t, "Ref and the attribute", made.Ref+string(made.Attributes["Serial"]), `s1"s1"`)
	ended, cancel := context.WithCancel(ctx)
	cancel()
	equal(t, "a repeat, though cancelled", fmt.Sprint(l.ok(l.Create(ended, inStack, diskType, first))), fmt.Sprint(made))

	for range 2 {
		l.ok(l.Update(ctx, call("2"), diskType, name, first, json.RawMessage(`{"Size": 3}`)))
	}
	equal(t, "calls of the functions", l.calls, 2)
	_, err := l.Update(ctx, call("3"), diskType, name, first, json.RawMessage(`{"Size": 1}`))
	refuses(t, err, fault.KindInvalid, "cannot shrink")
	_, err = l.Update(ctx, call("4"), diskType, name, first, json.RawMessage(`{"Size": 3, "Zones": ["a"]}`))
	refuses(t, err, fault.KindInvalid, "Zones: cannot be changed in place")
	equal(t, "the model after an update", string(l.ok(l.Read(ctx, region, diskType, name)).Properties), `{"Name":"`+name+`","Serial":"s1","Size":3}`)

	namesake := json.RawMessage(`{"Size": 1, "Name": "` + name + `"}`)
	left, err := l.Create(ctx, call("5"), diskType, namesake)
	refuses(t, err, fault.KindExists, name)
	equal(t, "what a refused create leaves to be deleted", left.Identifier, "")
	_, err = l.Read(ctx, "eu-west-1", diskType, name)
	refuses(t, err, fault.KindNotFound, "eu-west-1")

	equal(t, "a delete", l.Delete(ctx, call("6"), diskType, name, nil), nil)
	equal(t, "a delete of what is gone", l.Delete(ctx, call("7"), diskType, name, nil), nil)
	l.ok(l.Create(ctx, call("8"), diskType, namesake))
	equal(t, "a late repeat of the delete", l.Delete(ctx, call("6"), diskType, name, nil), nil)
	listed, err := l.List(ctx, region, diskType, nil)
	equal(t, "the listing", fmt.Sprint(listed, err), fmt.Sprint([]string{name}, nil))
}

func TestTagsThatCannotChangeDoNotStopAnUpdate(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	l.types[diskType].Schema.Properties["Tags"] = schema.TagList().CreateOnly()
	first := json.RawMessage(`{"Name": "d", "Size": 1}`)
	l.ok(l.Create(ctx, Call{Region: region, Token: "1", StackTags: map[string]string{"a": "1"}}, diskType, first))
	retagged := Call{Region: region, Token: "2", StackTags: map[string]string{"a": "2"}}
	changed := l.ok(l.Update(ctx, retagged, diskType, "d", first, json.RawMessage(`{"Name": "d", "Size": 2}`)))
	equal(t, "the model", string(changed.Properties), `{"Name":"d","Serial":"s1","Size":2,"Tags":[{"Key":"a","Value":"1"}]}`)
}

func TestPatch(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	l.ok(l.Create(ctx, call("1"), diskType, json.RawMessage(`{"Name": "d", "Size": 2, "Zones": ["a"], "Password": "hunter2"}`)))
	_, wanted, err := l.Patch(ctx, region, diskType, "d", []byte(`[{"op": "replace", "path": "/Size", "value": 3}, {"op": "add", "path": "/Zones", "value": ["a"]}]`))
	equal(t, "the patched properties", fmt.Sprint(string(wanted), err), `{"Name":"d","Password":"hunter2","Size":3,"Zones":["a"]}<nil>`)

	for patch, want := range map[string]string{
		`{"op": "add"}`:                                             "must be a list",
		`null`:                                                      "must be a list",
		`[{"op": "put", "path": "/Size"}]`:                          "must be a list",
		`[{"op": "remove", "path": "/Class"}]`:                      "does not apply",
		`[{"op": "remove", "path": "/Zones/-1"}]`:                   "does not apply",
		`[{"op": "test", "path": "/Size", "value": 9}]`:             "does not apply",
		`[{"op": "remove", "path": "/Size"}]`:                       "Size is missing",
		`[{"op": "add", "path": "/Zones/-", "value": "b"}]`:         "Zones cannot be changed",
		`[{"op": "replace", "path": "/Serial", "value": "x"}]`:      "Serial cannot be changed",
		`[{"op": "copy", "from": "/Password", "path": "/Version"}]`: "write-only",
		`[{"op": "copy", "from": "", "path": "/Policy"}]`:           "write-only",
		`[{"op": "test", "path": "/Password", "value": "guess"}]`:   "write-only",
		"[" + strings.Repeat(`{"op": "copy", "from": "/Zones", "path": "/Zones/-"},`, 60) + `{"op": "remove", "path": "/Zones"}]`: "exceeding the limit",
	} {
		if _, _, err := l.Patch(ctx, region, diskType, "d", []byte(patch)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", patch, err, want)
		}
	}
}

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

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const (
	diskType = "Test::Lab::Disk"
	region   = "us-east-1"
)

func diskSchema() Schema {
	return Schema{Name: diskType, Description: "A disk.", Identifier: []string{"Name"}, Ref: "Serial", Properties: Properties{
		"Name":     String().Pattern(`[A-Za-z0-9-]+`, "letters, digits and hyphens").Generated(Naming{Longest: 30}),
		"Serial":   String().ReadOnly(),
		"Size":     Integer().Range(1, 100).Required(),
		"Version":  String(),
		"Shared":   Boolean(),
		"Class":    Enum("fast", "slow"),
		"Zones":    Strings().CreateOnly(),
		"Mounts":   List(Object(Properties{"Path": String().Required(), "Device": String().CreateOnly()})),
		"Policy":   Document(),
		"Password": String().WriteOnly(),
		"Colour":   String().NoEffect("disks are grey"),
		"Snapshot": String().Refused("there are no snapshots; remove it"),
		"Tags":     TagMap(),
	}}
}

// values decodes properties, in which "?" stands for Unknown.
func values(t *testing.T, text string) map[string]any {
	t.Helper()
	decoded, err := Decode(json.RawMessage(text))
	if err != nil {
		t.Fatal(err)
	}
	var reveal func(any) any
	reveal = func(value any) any {
		switch value := value.(type) {
		case map[string]any:
			for name := range value {
				value[name] = reveal(value[name])
			}
		case []any:
			for i := range value {
				value[i] = reveal(value[i])
			}
		case string:
			if value == "?" {
				return Unknown{}
			}
		}
		return value
	}
	reveal(decoded)
	return decoded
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

func TestCheckCoercesWhatTemplatesWrite(t *testing.T) {
	schema := diskSchema()
	checked := schema.Check(values(t, `{"Size": "8", "Version": 25.10, "Shared": "Yes", "Zones": [1, true], "Class": null,
		"Policy": {"n": 1}, "Colour": "red", "Tags": [{"Key": "a", "Value": 1}, {"Key": "b"}]}`))
	equal(t, "error", checked.Err(), nil)
	equal(t, "properties", string(encode(checked.Properties)),
		`{"Colour":"red","Policy":{"n":1},"Shared":true,"Size":8,"Tags":{"a":"1","b":""},"Version":"25.10","Zones":["1","true"]}`)
	equal(t, "notices", fmt.Sprint(checked.Notices[0], "; ", checked.Notices[1].Path), "Colour: has no effect here: disks are grey; Tags")
}

func TestCheckNamesEachProblemOnce(t *testing.T) {
	schema := diskSchema()
	for properties, want := range map[string]string{
		`{}`:                                                "the required property Size is missing",
		`{"Sise": 1}`:                                       "Sise: there is no such property (did you mean Size?)",
		`{"Size": 1.5}`:                                     "Size: must be a whole number",
		`{"Size": "NaN"}`:                                   "Size: must be a number",
		`{"Size": 101}`:                                     "Size: must be from 1 to 100, not 101",
		`{"Size": 1, "Zones": "a"}`:                         `Zones: must be a list, not "a"`,
		`{"Size": 1, "Zones": [null]}`:                      "Zones[0]: must be a string, not null",
		`{"Size": 1, "Class": "Fast"}`:                      `Class: must be one of fast, slow, not "Fast" (did you mean fast?)`,
		`{"Size": 1, "Name": "a b"}`:                        "Name: must be letters, digits and hyphens",
		`{"Size": 1, "Serial": "x"}`:                        "Serial: is read-only",
		`{"Size": 1, "Snapshot": "x"}`:                      "Snapshot: there are no snapshots",
		`{"Size": 1, "Shared": "maybe"}`:                    "Shared: must be true or false",
		`{"Size": 1, "Policy": "{"}`:                        "Policy: must be an object",
		`{"Size": "?", "Mounts": ["?", {}]}`:                "Mounts[1]: the required property Path is missing",
		`{"Size": 1, "Tags": [{"Key": "a"}, {"Key": "a"}]}`: `Tags[1]: the key "a" is given twice`,
	} {
		if got := schema.Check(values(t, properties)).Problems; len(got) != 1 || !strings.HasPrefix(got[0].String(), want) {
			t.Errorf("%s: got %q, want %q", properties, got, want)
		}
	}
}

func TestChangesTellWhatReplaces(t *testing.T) {
	schema := diskSchema()
	const before = `{"Size": 1, "Zones": ["a", "b"], "Mounts": [{"Path": "/a", "Device": "sda"}]}`
	for after, want := range map[string][]Change{
		`{"Size": "1"}`:         nil,
		`{"Size": "?"}`:         {{"Size", InPlace}},
		`{"Name": "n"}`:         {{"Name", Replaces}},
		`{"Zones": ["b", "a"]}`: {{"Zones", Replaces}},
		`{"Zones": ["a", "?"]}`: {{"Zones", MayReplace}},
		`{"Zones": ["c", "?"]}`: {{"Zones", Replaces}},
		`{"Mounts": "?"}`:       {{"Mounts", MayReplace}},
		`{"Mounts": [{"Path": "/b", "Device": "sda"}]}`: {{"Mounts", InPlace}},
		`{"Mounts": [{"Path": "/a", "Device": "sdb"}]}`: {{"Mounts", Replaces}},
	} {
		changed := values(t, before)
		for name, value := range values(t, after) {
			changed[name] = value
		}
		equal(t, after, fmt.Sprint(schema.Changes(values(t, before), changed)), fmt.Sprint(want))
	}
}

func TestGeneratedNamesFit(t *testing.T) {
	form := regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*[A-Za-z0-9]$`)
	rapid.Check(t, func(t *rapid.T) {
		naming := Naming{Longest: rapid.IntRange(16, 64).Draw(t, "longest"), Brief: rapid.Bool().Draw(t, "brief")}
		part := rapid.StringMatching(`[a-zA-Z0-9_é-]{0,80}`)
		call := Call{Token: "1", StackName: part.Draw(t, "stack"), LogicalID: part.Draw(t, "id")}
		name := naming.Name(call, diskType)
		if len(name) > naming.Longest || !form.MatchString(name) || name != naming.Name(call, diskType) {
			t.Fatalf("the name is %q", name)
		}
		if call.Token = "2"; name == naming.Name(call, diskType) {
			t.Fatalf("another token gives %q too", name)
		}
	})
}

func TestUnknownTypesAndAttributesAreExplained(t *testing.T) {
	r := NewRegistry(nil, []Type{{Schema: diskSchema()}, {Schema: Schema{Name: "Custom::*"}}}, []Refusal{{"Test::Tape::*", "tapes are gone"}})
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
	l.types[diskType].Schema.Properties["Tags"] = TagList().CreateOnly()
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

// FuzzCheck holds that what Check accepts, it accepts again unchanged.
func FuzzCheck(f *testing.F) {
	f.Add(`{"Size": "8", "Version": 25.10, "Shared": "true", "Mounts": [{"Path": 1}], "Policy": "{}", "Tags": [{"Key": "a"}]}`)
	schema := diskSchema()
	f.Fuzz(func(t *testing.T, text string) {
		written, err := Decode(json.RawMessage(text))
		if err != nil {
			return
		}
		if checked := schema.Check(written); checked.Err() == nil {
			equal(t, "a second check", schema.Check(checked.Properties).Err(), nil)
			equal(t, "changes", len(schema.Changes(written, checked.Properties)), 0)
		}
	})
}

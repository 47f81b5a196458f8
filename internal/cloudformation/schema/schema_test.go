package schema

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func diskSchema() Schema {
	return Schema{Name: "Test::Lab::Disk", Description: "A disk.", Identifier: []string{"Name"}, Ref: "Serial", Properties: Properties{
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

func TestCheckCoercesWhatTemplatesWrite(t *testing.T) {
	schema := diskSchema()
	checked := schema.Check(values(t, `{"Size": "8", "Version": 25.10, "Shared": "Yes", "Zones": [1, true], "Class": null,
		"Policy": {"n": 1}, "Colour": "red", "Tags": [{"Key": "a", "Value": 1}, {"Key": "b"}]}`))
	equal(t, "error", checked.Err(), nil)
	equal(t, "properties", string(Encode(checked.Properties)),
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

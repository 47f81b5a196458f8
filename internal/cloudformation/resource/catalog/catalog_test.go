package catalog

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

func TestEverySchemaIsSound(t *testing.T) {
	registry := Schemas()
	if !slices.Contains(registry.Names(), "AWS::PCS::Cluster") {
		t.Fatalf("the types are %q", registry.Names())
	}
	for _, name := range registry.Names() {
		schema, err := registry.Schema(name)
		if err != nil {
			t.Fatal(err)
		}
		if schema.StackOnly {
			continue
		}
		if len(schema.Identifier) == 0 || schema.Description == "" {
			t.Errorf("%s lacks an identifier or a description", name)
		}
		for _, property := range slices.Concat(schema.Identifier, schema.ListedBy, strings.Fields(schema.Ref)) {
			if _, ok := schema.Properties[property]; !ok {
				t.Errorf("%s has no property %s", name, property)
			}
		}
		for _, property := range schema.Identifier {
			if !schema.Properties[property].Constant() {
				t.Errorf("an update could change %s, which identifies a %s", property, name)
			}
		}
		var document map[string]any
		if err := json.Unmarshal([]byte(schema.JSON()), &document); err != nil {
			t.Fatal(err)
		}
		compiler := jsonschema.NewCompiler()
		compiler.DefaultDraft(jsonschema.Draft7)
		if err := compiler.AddResource("schema.json", document); err != nil {
			t.Fatal(err)
		}
		compiled, err := compiler.Compile("schema.json")
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if err := compiled.Validate(map[string]any{"Nonsense": true}); err == nil || !strings.Contains(err.Error(), "Nonsense") {
			t.Errorf("%s's document says of an unknown property: %v", name, err)
		}
	}
}

package template_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

// FuzzTemplate parses, binds and evaluates. Every problem must have its place, resources
// must come after what they ask for, and nothing that is shown may have the secret in it.
func FuzzTemplate(f *testing.F) {
	for _, c := range slices.Concat(expressions, badExpressions) {
		f.Add(withValue(c[0]))
	}
	f.Add(faulty)
	f.Add(conditional)
	f.Add(`{"Parameters": {"P": {"Type": "List<Number>", "Default": "1,2", "MaxValue": 2, "AllowedPattern": "(?!0)\\p{Digit}+"}}, "Resources": {"R": {"Type": "Test::Queue", "Properties": {"Subnets": {"Ref": "P"}}}}}`)
	f.Add("Parameters: {S: &s {Type: List<AWS::EC2::Subnet::Id>, Default: subnet-1}, T: {<<: *s}}\nRules: {A: {Assertions: [{Assert: !EachMemberIn [!ValueOf [S, VpcId], !RefAll AWS::EC2::VPC::Id]}]}}" + oneResource)
	f.Fuzz(func(t *testing.T, text string) {
		const secret = "q7Zk9-Xw3vB"
		shown := func(what any) {
			if strings.Contains(fmt.Sprint(what), secret) && !strings.Contains(text, secret[:5]) {
				t.Fatalf("the secret is in %v", what)
			}
		}
		failed := func(err error) bool {
			for _, p := range problemsOf(err) {
				if p.File != "t.yaml" || p.Line < 0 || p.Message == "" {
					t.Fatalf("%+v lacks a place or a message", p)
				}
			}
			if shown(err); err != nil && len(problemsOf(err)) == 0 {
				t.Fatalf("%v is not a list of problems", err)
			}
			return err != nil
		}
		parsed, err := template.Parse("t.yaml", []byte(text))
		if failed(err) {
			return
		}
		in := input()
		in.AllowMissing = true
		if slices.ContainsFunc(parsed.Parameters, func(p template.Parameter) bool { return p.Name == "Password" }) {
			in.Parameters["Password"] = template.Secret(secret)
		}
		b, err := parsed.Bind(t.Context(), in, fakeEnvironment{})
		sound := !failed(err)
		shown(b.Notices)
		for i, r := range b.Resources {
			for _, name := range r.DependsOn {
				if !slices.Contains(b.Resources[:i], b.Resource(name)) {
					t.Fatalf("%s comes before %s", r.LogicalID, name)
				}
			}
			properties, err := b.Properties(t.Context(), r, fakeEnvironment{})
			shown(properties)
			if !failed(err) && sound && properties.Known() && properties.Members() == nil {
				t.Fatalf("the properties of %s are %v", r.LogicalID, properties)
			}
			metadata, err := b.Metadata(t.Context(), r, fakeEnvironment{})
			shown(metadata)
			failed(err)
		}
		outputs, err := b.Outputs(t.Context(), fakeEnvironment{})
		shown(outputs)
		failed(err)
	})
}

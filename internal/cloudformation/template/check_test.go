package template_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

func check(t *testing.T, files map[string]string) template.Findings {
	return template.Check(t.Context(), "root", []byte(files["root"]), input(), func(_, url string) (string, []byte, error) {
		if url == "remote" {
			return "", nil, template.ErrUnavailable
		} else if files[url] == "" {
			return "", nil, errors.New("no such file")
		}
		return url, []byte(files[url]), nil
	})
}

func TestCheckFollowsNestedTemplates(t *testing.T) {
	findings := check(t, map[string]string{
		"root": `Parameters: {Open: {Type: String}}
Conditions: {Perhaps: !Equals [!Ref Open, a]}
Resources:
  Net:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: net
      Parameters:
        Size: huge
        Zome: !Ref Open
  Remote: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: remote}}
  Lost: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: lost}}
  Optional: {Type: AWS::CloudFormation::Stack, Condition: Perhaps, Properties: {TemplateURL: refused}}
  R: {Type: Test::Any, Properties: {V: [!GetAtt Net.Outputs.Vpc, !GetAtt Remote.Outputs.Any, !If [Perhaps, !GetAtt Net.Outputs.Vpv, a]]}}
`,
		"net":     "Parameters: {Zone: {Type: String}, Size: {Type: Number}}" + oneResource + "Outputs: {Vpc: {Value: !Ref R}}",
		"refused": "Resources: {R: {Type: Refused::Thing}}",
	})
	expect(t, findings.Problems, "root:8:…net needs the parameter Zone", "root:10:…did you mean Zone", "root:12:…no such file",
		`root:14:…net has no output "Vpv" (did you mean Vpc?)`, `net:1:…"huge" must be a number`)
	expect(t, findings.Notices, "root:11:…not checked", "refused:1:…if the condition of Optional is true")
	if !slices.Equal(findings.Files, []string{"root", "net", "refused"}) {
		t.Errorf("read %q", findings.Files)
	}
}

func TestCheckBoundsNesting(t *testing.T) {
	const nested = "{Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: root}}"
	expect(t, check(t, map[string]string{"root": "Resources: {A: " + nested + "}"}).Problems, "limit of 8: root -> root")
	wide := check(t, map[string]string{"root": "Resources: {A: &a " + nested + ", B: *a, C: *a}"})
	if !slices.ContainsFunc(wide.Problems, func(p template.Problem) bool {
		return p.Message == "there are more than the limit of 200 nested stacks; use fewer"
	}) {
		t.Errorf("got %v", wide.Problems)
	}
}

package cli

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

func TestCheck(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("AWS_REGION", "eu-west-1")
	for name, text := range map[string]string{
		"stack/main.yaml": `Parameters: {Days: {Type: Number}}
Resources:
  Near: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: ../parts/logs.yaml, Parameters: {Days: !Ref Days}}}
  Far: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: !Sub "https://recipes.s3.${AWS::Region}.amazonaws.com/main/typo.json"}}
`,
		"stack/folder.yaml": "Resources: {Near: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: ../parts}}}",
		"parts/logs.yaml":   "Parameters: {Days: {Type: Number, MaxValue: 7}}\nResources: {Logs: {Type: AWS::Logs::LogGroup}}",
		"parts/typo.json":   "{\"Resources\": {\n\"Logs\": {\"Type\": \"AWS::Logs::LogGrop\"}}}",
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	run := func(args string) (string, error) {
		var out strings.Builder
		cmd := checkCommand()
		cmd.SilenceUsage, cmd.SilenceErrors = true, true
		cmd.SetOut(&out)
		cmd.SetArgs(strings.Fields(args))
		err := cmd.ExecuteContext(t.Context())
		return out.String(), err
	}
	for _, c := range []struct {
		args, says string
		fails      bool
	}{
		{"stack/main.yaml", "stack/main.yaml:4: notice: Resources.Far.Properties.TemplateURL: the nested template is not checked; to check main/typo.json, give its folder with --bucket recipes", false},
		{"stack/main.yaml --bucket recipes=parts", "has no file main/typo.json", false},
		{"stack/main.yaml --bucket recipes/main=parts", "parts/typo.json:2: error: Resources.Logs.Type: ", true},
		{"stack/main.yaml -p Days=8", `parts/logs.yaml:1: error: Parameters.Days: the value "8" must be at most 7`, true},
		{"stack/main.yaml -p Days", "not KEY=VALUE", true},
		{"stack/main.yaml -p Days=1 -p Days=2", "given twice", true},
		{"stack/main.yaml -p ParameterKey=Days,ParameterValue=1", "write -p Days=VALUE", true},
		{"stack/folder.yaml", "parts is not a file", true},
		{"none.yaml", "none.yaml cannot be read: no such file", true},
	} {
		out, err := run(c.args)
		if err != nil {
			out += err.Error()
		}
		if (err != nil) != c.fails || !strings.Contains(out, c.says) {
			t.Errorf("check %s gave the error %v, and said:\n%s", c.args, err, out)
		}
	}

	out, err := run("parts/typo.json --json")
	var findings template.Findings
	if !errors.Is(err, exitStatus(1)) || json.Unmarshal([]byte(out), &findings) != nil || len(findings.Problems) != 1 || findings.Problems[0].Line != 2 || findings.Notices == nil {
		t.Errorf("gave the error %v, and said:\n%s", err, out)
	}
}

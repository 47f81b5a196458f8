package template_test

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

var expressions = [][2]string{
	{`[25.10, 010, 012345678901, 1e3, 0x1F, 1_000, 2012-10-17, yes, True, "true", 12:30]`, `[25.10,"010","012345678901",1e3,"0x1F","1_000","2012-10-17","yes",true,"true","12:30"]`},
	{`{Null: {a: b}, Condition: Always}`, `{"Condition":"Always","Null":{"a":"b"}}`},
	{`[!Ref Name, !Ref Names, !Ref Other, !Ref Later, {Ref: Name}]`, `["alice",["a","b-c"],"id-of-Other","?","alice"]`},
	{`[a, !Ref AWS::NoValue, {b: !Ref AWS::NoValue}]`, `["a",{}]`},
	{`!Sub "${AWS::Partition} ${AWS::Region} ${AWS::AccountId} ${AWS::StackName} ${AWS::URLSuffix}"`, `"aws eu-west-1 000011112222 hpc amazonaws.com"`},
	{`[!Ref AWS::NotificationARNs, !Ref AWS::StackId]`, `[[],"?"]`},
	{`[!GetAtt Other.Outputs.Id, !GetAtt [Other, Outputs.Id], !GetAtt [Other, !Ref Name]]`, `["Outputs.Id-of-Other","Outputs.Id-of-Other","alice-of-Other"]`},
	{`!Sub "${!HOME} $HOME ${Other.Arn} ${ Name } ${"`, `"${HOME} $HOME Arn-of-Other alice ${"`},
	{`!Sub ["${Name}-${N}", {Name: "${Other}", N: 25.10}]`, `"${Other}-25.10"`},
	{`!Sub "a-${Later}"`, `"?"`},
	{`!Join ["-", [a, !Ref AWS::NoValue, 1, !Join ["", !Ref Names]]]`, `"a-1-ab-c"`},
	{`!Split ["|", "a||b"]`, `["a","","b"]`},
	{`!Select ["1", [!Ref Later, b]]`, `"b"`},
	{`!Select [1, !GetAZs ""]`, `"eu-west-1b"`},
	{`!GetAZs us-east-2`, `["us-east-2a","us-east-2b"]`},
	{`!Base64 "hi\n"`, `"aGkK"`},
	{`!Cidr [192.168.0.77/24, 3, 5]`, `["192.168.0.0/27","192.168.0.32/27","192.168.0.64/27"]`},
	{`!Cidr ["2001:db8::/56", "2", 64]`, `["2001:db8::/64","2001:db8:0:1::/64"]`},
	{`!Cidr [255.255.255.0/24, 2, 7]`, `["255.255.255.0/25","255.255.255.128/25"]`},
	{`[!FindInMap [Sizes, !Ref Name, cores], !FindInMap [Sizes, alice, zones]]`, `["04",["a","b"]]`},
	{`!FindInMap [Sizes, bob, cores, {DefaultValue: !Ref Other}]`, `"id-of-Other"`},
	{`!FindInMap [Sizes, alice, cores, {DefaultValue: !FindInMap [Sizes, bob, cores]}]`, `"04"`},
	{`[!If [Always, a, !Ref Absent], !If [Never, !Select [9, []], b], !If [Perhaps, !Ref Absent, c]]`, `["a","b","?"]`},
	{`{Fn::ImportValue: !Sub "net-${AWS::NoValue}vpc"}`, `"vpc-1"`},
	{`[!GetStackOutput {StackName: !Ref Name, OutputName: Id}, !GetStackOutput {StackName: a, OutputName: b, Region: c}]`, `["/alice/Id","c/a/b"]`},
	{`!Length [a, !Ref AWS::NoValue, !Ref Later]`, `2`},
	{`!ToJsonString {b: [1, true, "2"], a: !Ref Name, c: !Ref AWS::NoValue}`, `"{\"a\":\"alice\",\"b\":[1,true,\"2\"]}"`},
	{`{"Fn::ForEach::L": [X, !Ref Names, {"k&{X}": [!Ref X, !Sub "${X}-${Name}"]}]}`, `{"ka":["a","a-alice"],"kbc":["b-c","b-c-alice"]}`},
	{`{"Fn::ForEach::L": [X, ["${Name}"], {"&{X}": !Sub "${X}"}]}`, `{"Name":"${Name}"}`},
	{`{"Fn::ForEach::L": [X, [Other], {"${X}": [!GetAtt [!Sub "${X}", Arn], {Ref: !Ref X}]}]}`, `{"Other":["Arn-of-Other","id-of-Other"]}`},
	{`"{{resolve:ssm:/ami}} {{resolve:ssm:/ami:1}} {{resolve:ssm:/again}}"`, `"ami-new ami-old {{resolve:ssm:/ami}}"`},
	{`!Join ["", ["{{resolve:", "secretsmanager:db:SecretString:password::}}"]]`, `"battery\"staple"`},
	{`"{{resolve:secretsmanager:db:::AWSPREVIOUS}}"`, `"older"`},
	{`"{{resolve:secretsmanager:arn:aws:secretsmanager:us-east-1:1:secret:db-x:SecretString:port}}"`, `"5432"`},
	{`!Base64 "{{resolve:ssm:/ami}}"`, `"YW1pLW5ldw=="`},
}

func TestExpressions(t *testing.T) {
	for _, c := range expressions {
		t.Run(c[0], func(t *testing.T) {
			if got := asJSON(valueOf(t, bind(t, withValue(c[0])))); got != c[1] {
				t.Errorf("got %s, want %s", got, c[1])
			}
		})
	}
}

var badExpressions = [][2]string{
	{`!Ref Nmae`, `t.yaml:20: Resources.R.Properties.V: there is no parameter or resource "Nmae" (did you mean Name?)`},
	{`!Ref AWS::region`, `:20:…did you mean AWS::Region`},
	{`!Ref Queue.Arn`, `use Fn::GetAtt`},
	{`!Ref [Name]`, `must be plain text, not a list`},
	{`!Reff Name`, `:20:…!Reff is not a function (did you mean !Ref`},
	{`{Fn::Jion: [a, []]}`, `did you mean Fn::Join`},
	{`{Fn::Sub: a, Name: b}`, `only key`},
	{`!GetAtt Queue.ARN`, `Test::Queue has no attribute "ARN" (did you mean Arn?)`},
	{`!GetAtt Qeue.Arn`, `did you mean Queue`},
	{`!GetAtt Queue`, `takes RESOURCE.ATTRIBUTE`},
	{`!GetAtt Name.Arn`, `is a parameter`},
	{`!Ref Absent`, `its condition Never is false`},
	{`!If [Never, !Ref Nmae, a]`, `did you mean Name`},
	{`!If [Allways, a, b]`, `did you mean Always`},
	{`!If [Always, a]`, `takes [CONDITION,`},
	{`!If [!Condition Always, a, b]`, `remove the !Condition`},
	{"!Sub |\n        echo\n        echo ${!A} ${USER_ID}", `:22:…"USER_ID"…start it with ${!`},
	{`!Sub "${Names}"`, `is a list`},
	{`!Join [",", !Ref Name]`, `needs a list where it has "alice"`},
	{`!Join [",", [!Ref Names]]`, `an item is a list`},
	{`!Select [2, !Ref Names]`, `the list has 2 items`},
	{`!Select [-1, !Ref Names]`, `a whole number`},
	{`!Split ["", a]`, `delimiter is empty`},
	{`!Cidr [10.0.0.0/24, 3, 7]`, `no room`},
	{`!Cidr [10.0.0.0, 3, 7]`, `an address block`},
	{`!FindInMap [Size, alice, cores]`, `did you mean Sizes`},
	{`!FindInMap [Sizes, alice, core]`, `has no key "core" (did you mean cores?)`},
	{`!FindInMap [Sizes, a, b, {DefaultValu: 1}]`, `no key "DefaultValu" here (did you mean DefaultValue?)`},
	{`!ImportValue nothing`, `nothing does not exist`},
	{`{Fn::ImportValue: !Ref Other}`, `cannot depend on the resource Other`},
	{`!GetStackOutput {StackName: a}`, `takes a map with StackName, OutputName`},
	{`!Contains [[a], a]`, `only in the Rules section`},
	{`!Transform {Name: AWS::Include}`, `cannot apply AWS::Include`},
	{`{{resolve:ssm:x}}`, `:20:…quote a value`},
	{`"{{resolve:sms:x}}"`, `did you mean ssm`},
	{`"{{resolve:ssm:${Name}}}"`, `with Fn::Sub`},
	{`"{{resolve:ssm:x"`, `not closed`},
	{`"{{resolve:secretsmanager:db:password}}"`, `SecretString:KEY`},
	{`{"Fn::ForEach::L": [X, [a, a], {"${X}": 1}]}`, `makes the key "a" twice`},
	{`{"Fn::ForEach::L": [X, !Ref Name, {"${X}": 1}]}`, `must be a list`},
	{`{"Fn::ForEach::L": [X, [!Ref Password], {"${X}": 1}]}`, `NoEcho`},
}

func TestBadExpressions(t *testing.T) {
	for _, c := range badExpressions {
		t.Run(c[0], func(t *testing.T) {
			_, err := tryBind(withValue(c[0]), input())
			expect(t, problemsOf(err), c[1])
		})
	}
}

func TestLookUpsFailAtTheirLine(t *testing.T) {
	b := bind(t, withValue("\n        - !Ref AWS::NoValue\n        - '{{resolve:ssm:/none}}'\n        - '{{resolve:secretsmanager:db::pasword}}'"))
	_, err := b.Properties(t.Context(), b.Resource("R"), fakeEnvironment{})
	expect(t, problemsOf(err), ":22: Resources.R.Properties.V[1]: /none does not exist", ":23:…did you mean password")
}

func TestSensitiveValues(t *testing.T) {
	for _, c := range []struct{ expression, redacted string }{
		{`!Ref Password`, "****"},
		{`!Sub "user:${Password}"`, "user:****"},
		{`!Join ["", [a, !Ref Password]]`, "a****"},
		{`{Fn::Base64: !Sub "user:${Password}"}`, "****"},
		{`!Select [1, !Split ["-", !Ref Password]]`, "****"},
		{`!FindInMap [Sizes, !Ref Password, cores]`, "****"},
		{`!ToJsonString ["{{resolve:secretsmanager:db::password}}"]`, `["****"]`},
		{`"key={{resolve:ssm-secure:/key}}"`, "key=****"},
		{`!GetAtt Other.Hidden`, "****"},
	} {
		t.Run(c.expression, func(t *testing.T) {
			b := bind(t, withValue(c.expression))
			value := valueOf(t, b)
			text, _ := value.Text()
			if !value.Sensitive() || value.String() != template.Mask || b.Redact(text) != c.redacted {
				t.Errorf("%q prints as %v, and is redacted to %q", text, value, b.Redact(text))
			}
		})
	}
	b := bind(t, withValue(`!Select [0, [open, !Ref Password]]`))
	if valueOf(t, b).Sensitive() {
		t.Error("a secret's neighbour is sensitive")
	}
	if got := b.Redact(`"hunter2-hu" is cut short`); got != `"****" is cut short` {
		t.Errorf("a piece of a secret is redacted to %s", got)
	}
}

func TestProblemsShowNoSecret(t *testing.T) {
	_, err := tryBind(`
Parameters:
  A: {Type: String, NoEcho: true, MaxLength: 3}
  B: {Type: AWS::EC2::VPC::Id, NoEcho: "True"}
  C: {Type: String, NoEcho: true}
Mappings: {M: {a: {b: c}}}
Resources:
  R: {Type: Test::Queue, Properties: {Size: !Ref C, Subnets: [!FindInMap [M, !Ref C, b], !Select [!Ref C, []]]}}
`, input("A=swordfish", "B=swordfish-gone", "C=sword\n"))
	if len(problemsOf(err)) != 5 || strings.Contains(err.Error(), "sword") {
		t.Errorf("got:\n%v", err)
	}
}

package template_test

import (
	"testing"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

func TestParameters(t *testing.T) {
	// Each case has a value that Ref gives, or a problem.
	for _, c := range []struct{ declaration, given, value, problem string }{
		{`Type: String, Default: 25.10, AllowedValues: [25.10]`, "", `"25.10"`, ""},
		{`Type: String, AllowedValues: [25.10]`, "P=25.1", "", `the value "25.1" must be one of ["25.10"]`},
		{`Type: String, Default: True, AllowedValues: [true, false]`, "", `"true"`, ""},
		{`Type: String, Default: x`, "P=", `""`, ""},
		{`Type: String`, "", "", "has no value and no Default"},
		{`Type: String, MinLength: 9`, "P=?", `"?"`, ""},
		{`Type: String, Default: x`, "p=y", "", `given for "p"…did you mean P`},
		{`Type: String, MinLength: "2", MaxLength: 2`, "P=éé", `"éé"`, ""},
		{`Type: String, MinLength: 2, ConstraintDescription: be generous`, "P=a", "", "at least 2 characters: be generous"},
		{`Type: String, MaxLength: 2`, "P=abc", "", "at most 2 characters"},
		{`Type: String, AllowedPattern: '^(?!.*/\.)[a-z0-9-_\.]+$'`, "P=a-b_c", `"a-b_c"`, ""},
		{`Type: String, AllowedPattern: 'a|b'`, "P=ab", "", "must match a|b"},
		{`Type: String, AllowedPattern: '\d+$'`, "P=1\n", "", "must match"},
		{`Type: String, AllowedPattern: '\p{Alpha}[\p{Digit}\_]+\Q.*\E'`, "P=a1_.*", `"a1_.*"`, ""},
		{`Type: String, AllowedPattern: '[a-z&&[^aeiou]]+'`, "P=xyz", `"xyz"`, ""},
		{`Type: String, AllowedPattern: '[a-z&&[^aeiou]]+'`, "P=xaz", "", "must match"},
		{`Type: String, AllowedPattern: '[a-m&&h-z]+'`, "P=a&z", "", "must match"},
		{`Type: String, AllowedPattern: '[a-c[x-z]]+[^a[b]][]^&][[]'`, "P=axc][", `"axc]["`, ""},
		{`Type: String, AllowedPattern: '[^a[b]]'`, "P=b", "", "must match"},
		{`Type: String, AllowedPattern: '(a'`, "P=a", "", "AllowedPattern: Muster cannot read"},
		{`Type: Number, MinValue: 1, MaxValue: 10, AllowedValues: [10]`, "P=010", `"010"`, ""},
		{`Type: Number`, "P=NaN", "", "must be a number"},
		{`Type: Number, MinValue: 0.5`, "P=0", "", "at least 0.5"},
		{`Type: List<Number>, MaxValue: 9`, "P=1, 10", "", `"10" must be at most 9`},
		{`Type: CommaDelimitedList, AllowedValues: [a, b]`, "P=a , b", `["a","b"]`, ""},
		{`Type: CommaDelimitedList`, "P=", `[""]`, ""},
		{`Type: List<AWS::EC2::Subnet::Id>`, "P=subnet-1,subnet-gone", "", "there is no AWS::EC2::Subnet::Id subnet-gone"},
		{`Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>, AllowedPattern: /.*`, "P=/ami", `"ami-new"`, ""},
		{`Type: AWS::SSM::Parameter::Value<List<String>>`, "P=/list", `["a","b"]`, ""},
		{`Type: AWS::SSM::Parameter::Value<String>`, "P=/none", "", "/none does not exist"},
		{`Type: List<AWS::EC2::Subnet::ID>`, "P=a", "", "did you mean AWS::EC2::Subnet::Id"},
		{`Type: String, Defualt: a`, "P=a", "", "did you mean Default"},
		{`Typ: String`, "P=a", "", "did you mean Type"},
		{`Type: String, AllowedValues: a`, "P=a", "", "must be a list, not \"a\"; write [a]"},
		{`Type: CommaDelimitedList, Default: [a]`, "", "", "with commas"},
		{`Type: String, NoEcho: yes`, "P=a", "", "must be true or false"},
	} {
		t.Run(c.declaration+" "+c.given, func(t *testing.T) {
			in := input()
			if c.given != "" {
				in = input(c.given)
			}
			b, err := tryBind("Parameters: {P: {"+c.declaration+"}}\nResources: {R: {Type: Test::Any, Properties: {V: !Ref P}}}", in)
			if c.problem != "" {
				expect(t, problemsOf(err), c.problem)
			} else if expect(t, problemsOf(err)); asJSON(valueOf(t, b)) != c.value {
				t.Errorf("got %s, want %s", asJSON(valueOf(t, b)), c.value)
			}
		})
	}
}

func TestWhatInputSettles(t *testing.T) {
	const text = "Parameters: {P: {Type: AWS::SSM::Parameter::Value<String>, Default: /ami}}\nResources: {R: {Type: Test::Any, Properties: {V: !Ref P}}}"
	for want, change := range map[string]func(*template.Input){
		"ami-pinned":      func(in *template.Input) { in.Resolved = map[string]string{"P": "ami-pinned"} },
		"(not yet known)": func(in *template.Input) { in.AllowMissing, in.IgnoreDefaults = true, true },
		"****":            func(in *template.Input) { in.Parameters["P"] = template.Secret("/ami") },
	} {
		in := input()
		change(&in)
		b, err := tryBind(text, in)
		if expect(t, problemsOf(err)); valueOf(t, b).String() != want {
			t.Errorf("got %v, want %s", valueOf(t, b), want)
		}
	}
}

func TestRules(t *testing.T) {
	const broken = ":3: Rules.Rule.Assertions[0]: the parameters break this rule: because"
	for _, c := range []struct{ when, assert, problem string }{
		{"true", `!Contains [[vpc-1, vpc-2], !Ref Vpc]`, ""},
		{"true", `!Not [!Contains [[vpc-1], !Ref Vpc]]`, broken},
		{"!Equals [!Ref Vpc, other]", `!Equals [a, b]`, ""},
		{"true", `!Equals [!Ref Open, b]`, ""},
		{"true", `!And [!Equals [!Ref Open, b], !Equals [a, b]]`, broken},
		{"true", `!Or [!Equals [a, b], !Equals [a, a]]`, ""},
		{"true", `!EachMemberEquals [!ValueOf [Subnets, VpcId], !Ref Vpc]`, ""},
		{"true", `!EachMemberEquals [!ValueOfAll [AWS::EC2::Subnet::Id, VpcId], !Ref Vpc]`, broken},
		{"true", `!EachMemberIn [!Ref Subnets, !RefAll AWS::EC2::Subnet::Id]`, ""},
		{"true", `!EachMemberIn [!ValueOfAll [AWS::EC2::Subnet::Id, VpcId], !RefAll AWS::EC2::VPC::Id]`, broken},
		{"true", `!Equals [!ValueOf [Subnets, VpcID], a]`, "did you mean VpcId"},
		{"true", `!Equals [!Ref R, a]`, "a rule cannot depend on the resource R"},
	} {
		t.Run(c.assert, func(t *testing.T) {
			_, err := tryBind(`Parameters: {Vpc: {Type: AWS::EC2::VPC::Id}, Subnets: {Type: List<AWS::EC2::Subnet::Id>}, Open: {Type: String}}
Rules:
  Rule: {RuleCondition: `+c.when+`, Assertions: [{Assert: `+c.assert+`, AssertDescription: because}]}`+oneResource, input("Vpc=vpc-1", "Subnets=subnet-1", "Open=?"))
			if c.problem == "" {
				expect(t, problemsOf(err))
			} else {
				expect(t, problemsOf(err), c.problem)
			}
		})
	}
}

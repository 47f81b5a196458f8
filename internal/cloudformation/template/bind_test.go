package template_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const faulty = `AWSTemplateFormatVersion: 2010-09-10
Transform: [AWS::Serverless-2016-10-31, Count]
Conditons: {}
Conditions:
  A: !Not [!Condition B]
  B: !Not [!Condition A]
  Always: !Equals [a, a]
Resources:
  my-queue: {Type: Test::Qeueu}
  Refused: {Type: Refused::Thing, Condition: Always}
  First:
    Type: Test::Queue
    DependsOn: [Second, Secnod]
    DeletionPolicy: retain
    Properties:
      Sise: 1
      Subnets: subnet-1
      Groups:
        - !Ref AWS::NoValue
        - !If
          - Always
          - Weight: heavy
          - Weight: 1
  Second: {Type: Test::Any, Properties: {V: !Ref Third}}
  Third: {Type: Test::Any, Metadata: {V: !Sub "${First.Arn}"}}
  Second: {Type: Test::Any}
Outputs:
  List: {Value: [a]}
  One: {Value: a, Export: {Name: x}}
  Two: {Value: a, Export: {Name: x}}
`

func TestEveryProblemIsReportedAtOnce(t *testing.T) {
	_, err := tryBind(faulty, input())
	expect(t, problemsOf(err),
		":1:…write 2010-09-09",
		":2:…cannot apply the transform Count",
		":3:…did you mean Conditions",
		":5:…A -> B -> A",
		":9:…use myqueue",
		":9:…did you mean Test::Queue",
		":10:…it is refused",
		":13: Resources.First.DependsOn[1]:…did you mean Second",
		":14:…did you mean Retain",
		":16: Resources.First.Properties.Sise:…did you mean Size",
		":17:…must be a list",
		":22: Resources.First.Properties.Groups[0].Weight: must be a number",
		":25:…First -> Second -> Third -> First",
		":26: Resources.Second: is given twice, first on line 24",
		":28:…Fn::Join",
		":30:…the output One exports the name",
	)
}

func TestJSONHasLinesToo(t *testing.T) {
	_, err := tryBind("{\"Resources\": {\n\"R\": {\"Type\": \"Test::Queue\",\n\"Properties\": {\"Size\": 1,\n\"Size\": 2,\n\"Subnets\": [\n{\"Ref\": \"Nothing\"}]}}}}", input())
	expect(t, problemsOf(err), ":4:…given twice, first on line 3", ":6:…Nothing")
}

func TestBranchesThatMayBeTakenAreChecked(t *testing.T) {
	_, err := tryBind(`Parameters: {Open: {Type: String}}
Conditions: {Perhaps: !Equals [!Ref Open, a]}
Resources:
  R:
    Type: Test::Queue
    Properties:
      Size: !If [Perhaps, !Select [1, []], 1]
      Groups: !If
        - Perhaps
        - [{Weight: 1}]
        - - !If
            - Perhaps
            - Wieght: 2
            - !Ref AWS::NoValue
`, input("Open=?"))
	expect(t, problemsOf(err), ":13: Resources.R.Properties.Groups[0].Wieght:…did you mean Weight")
}

const conditional = `Transform: AWS::LanguageExtensions
Parameters:
  Mode: {Type: String}
  Pools: {Type: CommaDelimitedList, Default: "cpu,gpu"}
Conditions:
  Big: !Equals [!Ref Mode, big]
Resources:
  Queue:
    Type: Test::Any
    DeletionPolicy: !If [Big, Retain, Delete]
    Properties: {V: !If [Big, !Ref Groupgpu, !ImportValue net-vpc]}
  Fn::ForEach::Groups:
    - Pool
    - !Ref Pools
    - Group${Pool}: {Type: Test::Any, Condition: Big, DependsOn: Cluster, UpdateReplacePolicy: Retain}
  Cluster: {Type: Test::Any}
Outputs:
  Id: {Value: !Ref Queue, Description: the queue, Export: {Name: !Sub "${AWS::StackName}-id"}}
  Group: {Value: !Ref Groupcpu, Condition: Big}
  Secret: {Value: "{{resolve:secretsmanager:db}}"}
`

func TestConditionsSettleResourcesAndOutputs(t *testing.T) {
	const secret = "{Secret  {{resolve:secretsmanager:db}} }"
	for _, c := range []struct{ parameters, resources, imports, outputs string }{
		{"Mode=small", "Queue[] Delete Delete; Cluster[] Delete Delete", "[net-vpc]", "[{Id the queue id-of-Queue hpc-id} " + secret + "]"},
		{"Mode=big", "Cluster[] Delete Delete; Groupgpu[Cluster] Delete Retain; Queue[Groupgpu] Retain Delete; Groupcpu[Cluster] Delete Retain",
			"[]", "[{Id the queue id-of-Queue hpc-id} {Group  id-of-Groupcpu } " + secret + "]"},
		{"Mode=? Pools=gpu,cpu", "Cluster[] Delete Delete; Groupgpu?[Cluster] Delete Retain; Queue[Groupgpu] Delete Delete; Groupcpu?[Cluster] Delete Retain",
			"[net-vpc]", "[{Id the queue id-of-Queue hpc-id} {Group  id-of-Groupcpu } " + secret + "]"},
		{"Mode=big Pools=?", "Queue[] Retain Delete; Cluster[] Delete Delete", "[]", "[{Id the queue id-of-Queue hpc-id} {Group  (not yet known) } " + secret + "]"},
	} {
		t.Run(c.parameters, func(t *testing.T) {
			b := bind(t, conditional, strings.Fields(c.parameters)...)
			var resources []string
			for _, r := range b.Resources {
				resources = append(resources, fmt.Sprintf("%s%s%v %s %s", r.LogicalID, map[bool]string{true: "?"}[r.Uncertain], r.DependsOn, r.DeletionPolicy, r.UpdateReplacePolicy))
			}
			outputs, err := b.Outputs(t.Context(), fakeEnvironment{})
			got, want := []string{strings.Join(resources, "; "), fmt.Sprint(b.Imports), fmt.Sprint(outputs)}, []string{c.resources, c.imports, c.outputs}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("got  %q, %v\nwant %q", got, err, want)
			}
		})
	}
}

func TestWhatHasNoEffectGetsANotice(t *testing.T) {
	b := bind(t, `Parameters: {Open: {Type: String, MinValue: 1}}
Conditions: {Perhaps: !Equals [!Ref Open, a], Never: !Equals [a, b]}
Resources:
  Absent: {Type: Test::Any, Condition: Never, CreationPolicy: {}}
  Refused: {Type: Refused::Thing, Condition: Perhaps}
  R:
    Type: Test::Any
    CreationPolicy: {}
    UpdatePolicy: {}
    DeletionPolicy: Snapshot
    DependsOn: Absent
    Properties:
      Empty:
      V: !Length [a]
`, "Open=?")
	expect(t, b.Notices, ":1:…not Number", ":5:…if its condition is true", ":8:…no effect", ":9:…no effect", ":10:…retained",
		":11:…nothing waits", ":13:…left out", ":14:…AWS::LanguageExtensions")
	expect(t, append(b.Notices[:0], b.Locate(b.Resource("R"), "V.Deeper[0]", "wrong")), "t.yaml:14: Resources.R.Properties.V.Deeper[0]: wrong")
}

package stack

import "testing"

func TestDeletionRetainsWhatAFailedUpdateHasReplaced(t *testing.T) {
	h := start(t)
	const body = `
Parameters: {Kind: {Type: String}, Fail: {Type: String, Default: never}}
Resources:
  Data: {Type: Thing, DeletionPolicy: Retain, Properties: {Kind: !Ref Kind}}
  Z: {Type: Thing, DependsOn: Data, Properties: {Fail: !Ref Fail}}`
	h.create(h.ask("s", body, "Kind", "a"))
	failing := h.ask("s", body, "Kind", "b", "Fail", "update")
	failing.OnFailure = DoNothing
	h.expect(h.update(failing), UpdateFailed, "Data:a Data:b Z")
	h.equal("the status", h.destroy("s").Status, DeleteComplete)
	h.equal("what is left", h.summary(), "Data:a Data:b")
}

func TestASecretInATemplateURLIsNeverFetched(t *testing.T) {
	h := start(t)
	const body = `
Parameters: {Word: {Type: String, NoEcho: true}}
Resources:
  Inner: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: !Sub "https://example.test/${Word}"}}`
	h.says(errorOf(h.Engine.Create(t.Context(), h.ask("s", body, "Word", "hunter2"))), "TemplateURL holds a secret")
}

func TestSecretsAreMaskedAsJSONWritesThem(t *testing.T) {
	const password = `p&ss<"word>`
	if got := (secrets{password}).redact(string(asJSON("user:" + password))); got != `"user:****"` {
		t.Fatalf("got %s", got)
	}
}

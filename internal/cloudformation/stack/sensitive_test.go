package stack

import "testing"

func TestSensitiveValuesOutlastTheirStackAndTheServer(t *testing.T) {
	h := start(t)
	h.change(func() { h.ssm["key"] = `{"user": "operator", "password": "swordfish"}` })
	h.files["inner.yaml"] = `
Parameters: {Own: {Type: String, NoEcho: true, Default: nested-one}}
Resources: {Z: {Type: Thing, Properties: {Size: !Ref Own}}}`
	const body = `
Parameters: {Password: {Type: String, NoEcho: true}}
Resources:
  A: {Type: Thing, Properties: {Size: "{{resolve:secretsmanager:key:SecretString:password}}"}}
  B: {Type: Thing, Properties: {Size: !Sub "a script that has ${Password}"}}
  N: {Type: Stack, Properties: {TemplateURL: inner.yaml}}`
	h.create(h.ask("s", body, "Password", "hunter2"))
	h.update(h.ask("s", body, "Password", "hunter3"))
	h.destroy("s")

	next := New(Options{DB: h.DB})
	h.check(next.LoadSensitive(t.Context()))
	h.equal("a log", next.Sensitive.Text("a script that has hunter2, hunter3, nested-one, operator, swordfish"), "a script that has ****, ****, ****, operator, ****")
}

package stack

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
)

// queued is a group that a queue uses, and one more resource after both.
const queued = `
Parameters:
  Kind: {Type: String, Default: old}
  Size: {Type: String, Default: "1"}
  Fail: {Type: String, Default: never}
Resources:
  Group: {Type: Thing, Properties: {Kind: !Ref Kind}}
  Queue: {Type: Thing, Properties: {Uses: [!GetAtt Group.Id]}}
  Last:
    Type: Thing
    DependsOn: Queue
    Properties:
      Fail: !Ref Fail
      Size: !Ref Size
Outputs:
  Kind: {Value: !Ref Kind}
`

const queuedAtFirst = "Group:old Last=1 Queue>Group:old"

func TestAStackIsMadeAndDeletedInOrder(t *testing.T) {
	h := start(t)
	s := h.create(h.ask("s", queued))
	h.expect(s, CreateComplete, queuedAtFirst)
	h.equal("output", s.Outputs[0].Shown(), "old")
	h.equal("no changes", errorOf(h.Engine.Update(t.Context(), h.ask("s", queued))), ErrNoChanges)
	h.says(errorOf(h.Engine.Create(t.Context(), h.ask("s", queued))), "already exists")

	h.expect(h.destroy("s"), DeleteComplete, "")
	h.equal("calls", h.takeCalls(), "create Group, create Queue, create Last, delete Last, delete Queue, delete Group")
	h.says(errorOf(h.Get(t.Context(), region, "s")), "Stack with id s does not exist")
	progress, err := h.Follow(t.Context(), region, s.ID, 0, 0)
	h.check(err)
	h.equal("events", len(progress.Events), 16)
	h.equal("last event", progress.Events[15].Status, DeleteComplete)
}

func TestIndependentResourcesGoInParallel(t *testing.T) {
	h := start(t)
	var all sync.WaitGroup
	all.Add(3)
	h.around = func(_ context.Context, call string) error {
		if !strings.HasSuffix(call, "done") {
			all.Done()
			all.Wait()
		}
		return nil
	}
	h.expect(h.create(h.ask("s", "Resources: {A: {Type: Thing}, B: {Type: Thing}, C: {Type: Thing}}")), CreateComplete, "A B C")
}

func TestAFailedCreation(t *testing.T) {
	for _, c := range []struct {
		onFailure OnFailure
		status    Status
		things    string
	}{{RollBack, RollbackComplete, ""}, {Discard, DeleteComplete, ""}, {DoNothing, CreateFailed, queuedAtFirst}} {
		t.Run(string(c.onFailure), func(t *testing.T) {
			h := start(t)
			r := h.ask("s", queued, "Fail", "create")
			r.OnFailure = c.onFailure
			s := h.create(r)
			h.expect(s, c.status, c.things)
			h.equal("reason", s.Reason, `main.yaml:14: Last (A::Fake::Thing) could not be created: Size: "1" is more than there is room for`)
		})
	}
}

func TestAStackThatWasLeftFailedCarriesOn(t *testing.T) {
	h := start(t)
	keeping := func(parameters ...string) Request {
		r := h.ask("s", queued, parameters...)
		r.OnFailure = DoNothing
		return r
	}
	h.create(keeping("Fail", "create"))
	h.takeCalls()
	h.says(errorOf(h.Engine.Update(t.Context(), h.ask("s", queued))), "--disable-rollback")
	h.expect(h.update(keeping()), UpdateComplete, queuedAtFirst)
	h.equal("calls", h.takeCalls(), "delete Last, create Last")

	h.expect(h.update(keeping("Kind", "new", "Fail", "update")), UpdateFailed, "Group:new Group:old Last=1 Queue>Group:new")
	h.expect(h.await(h.RollBack(t.Context(), region, "s", Execution{})), UpdateRollbackComplete, queuedAtFirst)
}

func TestAReplacementOutlivesItsUsers(t *testing.T) {
	h := start(t)
	h.create(h.ask("s", queued))
	h.takeCalls()
	plan, err := h.Plan(t.Context(), h.ask("s", queued, "Kind", "new"))
	h.check(err)
	h.equal("changes", len(plan.Changes), 2)
	group, queue := plan.Changes[0], plan.Changes[1]
	h.equal("group", fmt.Sprintf("%s %s %s", group.Replacement, group.Properties[0].Before, group.Properties[0].After), `True "old" "new"`)
	h.equal("queue", []any{queue.Replacement, queue.Properties[0].Name, queue.Properties[0].Unknown}, []any{InPlace, "Uses", true})

	h.expect(h.update(h.ask("s", queued, "Kind", "new")), UpdateComplete, "Group:new Last=1 Queue>Group:new")
	h.equal("calls", h.takeCalls(), "create Group, update Queue, delete Group")

	s := h.update(h.ask("s", queued, "Kind", "newer", "Fail", "update"))
	h.expect(s, UpdateRollbackComplete, "Group:new Last=1 Queue>Group:new")
	h.equal("calls", h.takeCalls(), "create Group, update Queue, update Queue, update Last, delete Group")
	h.equal("parameter and output", s.Parameters[0].Value+s.Outputs[0].Value, "newnew")
	h.says(s.Reason, "Last (A::Fake::Thing) could not be updated")
}

func TestAPlanKnowsWhichAttributesLast(t *testing.T) {
	h := start(t)
	const body = `
Parameters: {Size: {Type: String}}
Resources:
  A: {Type: Thing, Properties: {Size: !Ref Size}}
  ById: {Type: Thing, Properties: {Kind: !GetAtt A.Id}}
  ByVersion: {Type: Thing, Properties: {Kind: !GetAtt A.Version}}`
	h.create(h.ask("s", body, "Size", "1"))
	plan, err := h.Plan(t.Context(), h.ask("s", body, "Size", "2"))
	h.check(err)
	var got []string
	for _, c := range plan.Changes {
		got = append(got, c.LogicalID+" "+string(c.Replacement))
	}
	h.equal("changes", got, "[A False ByVersion Conditional]")
}

func TestWhatCannotWorkIsRefusedBeforehand(t *testing.T) {
	h := start(t)
	h.create(h.ask("s", "Resources: {A: {Type: Thing, Properties: {Name: a, Kind: x}}}"))
	h.takeCalls()
	h.files["inner.yaml"] = "Resources: {B: {Type: Thing, Properties: {Sise: 1}}}"
	h.files["good.yaml"] = "Resources: {B: {Type: Thing}}\nOutputs: {Answer: {Value: x}}"
	h.files["self.yaml"] = "Resources: {N: {Type: Stack, Properties: {TemplateURL: self.yaml}}}"
	for resources, words := range map[string][]string{
		"A: {Type: Thing, Properties: {Name: a, Kind: y}}":             {"main.yaml:1", "a change to Kind replaces", "change Name (now a)"},
		"A: {Type: Custom::Other}":                                     {"type cannot change"},
		"R: {Type: AWS::IAM::Role}":                                    {"Requires capabilities : [CAPABILITY_IAM]"},
		"R: {Type: AWS::IAM::Role, Properties: {Name: r}}":             {"CAPABILITY_NAMED_IAM"},
		"B: {Type: Thing, Properties: {Size: !ImportValue gone}}":      {"No export named gone found"},
		"B: {Type: Thing, Properties: {Size: '{{resolve:ssm:gone}}'}}": {"there is no parameter gone"},
		"N: {Type: Stack, Properties: {TemplateURL: inner.yaml}}":      {"inner.yaml:1", "did you mean Size"},
		"N: {Type: Stack, Properties: {TemplateURL: gone.yaml}}":       {"cannot read gone.yaml", "muster deploy"},
		"N: {Type: Stack, Properties: {TemplateURL: self.yaml}}":       {"nested more than 8 deep"},
		"N: {Type: Stack, Properties: {TemplateURL: good.yaml}}, B: {Type: Thing, Properties: {Size: !GetAtt N.Outputs.Anser}}": {"did you mean Answer"},
	} {
		h.says(errorOf(h.Engine.Update(t.Context(), h.ask("s", "Resources: {"+resources+"}"))), words...)
	}
	h.equal("calls", h.takeCalls(), "")
	h.expect(h.update(h.ask("s", "Resources: {A: {Type: Thing, Properties: {Name: b, Kind: y}}}")), UpdateComplete, "A:y")
}

func TestConditionsAndPolicies(t *testing.T) {
	h := start(t)
	const body = `
Parameters: {Kind: {Type: String}, Fail: {Type: String, Default: never}}
Conditions: {First: !Equals [!Ref Kind, a], Later: !Not [!Condition First]}
Resources:
  Early: {Type: Thing, Condition: First}
  Late: {Type: Thing, Condition: Later}
  Kept: {Type: Thing, DeletionPolicy: Retain}
  Used: {Type: Thing, DeletionPolicy: RetainExceptOnCreate}
  Swapped: {Type: Thing, UpdateReplacePolicy: Retain, Properties: {Kind: !Ref Kind}}
  Z: {Type: Thing, DependsOn: [Kept, Used, Swapped], Properties: {Fail: !Ref Fail}}`
	h.expect(h.create(h.ask("failed", body, "Kind", "a", "Fail", "create")), RollbackComplete, "Kept")
	h.change(func() { clear(h.things) })
	h.expect(h.create(h.ask("s", body, "Kind", "a")), CreateComplete, "Early Kept Swapped:a Used Z")
	h.expect(h.update(h.ask("s", body, "Kind", "b", "Fail", "update")), UpdateRollbackComplete, "Early Kept Swapped:a Used Z")
	h.expect(h.update(h.ask("s", body, "Kind", "b")), UpdateComplete, "Kept Late Swapped:a Swapped:b Used Z")
	h.expect(h.destroy("s"), DeleteComplete, "Kept Swapped:a Used")
}

func TestACustomResourceThatChangesItsIdentifierIsReplaced(t *testing.T) {
	h := start(t)
	const body = `
Parameters: {Key: {Type: String}, Fail: {Type: String, Default: never}}
Resources:
  C: {Type: Custom::C, Properties: {Key: !Ref Key, Kind: !Ref Key}}
  User: {Type: Thing, Properties: {Uses: [!Ref C], Fail: !Ref Fail}}`
	h.create(h.ask("s", body, "Key", "a"))
	h.expect(h.update(h.ask("s", body, "Key", "b")), UpdateComplete, "C:b User>C:b")
	h.expect(h.update(h.ask("s", body, "Key", "c", "Fail", "update")), UpdateRollbackComplete, "C:b User>C:b")
}

func TestARollbackGetsTheValuesThatWereLookedUpBefore(t *testing.T) {
	h := start(t)
	const body = `
Parameters: {P: {Type: "AWS::SSM::Parameter::Value<String>", Default: p}, Fail: {Type: String, Default: never}}
Resources:
  A: {Type: Thing, Properties: {Size: "{{resolve:ssm:p}}"}}
  B: {Type: Thing, Properties: {Size: !Ref P}}
  Z: {Type: Thing, DependsOn: [A, B], Properties: {Fail: !Ref Fail}}`
	h.ssm["p"] = "1"
	h.create(h.ask("s", body))
	h.change(func() { h.ssm["p"] = "2" })
	h.expect(h.update(h.ask("s", body, "Fail", "update")), UpdateRollbackComplete, "A=1 B=1 Z")
	h.expect(h.update(h.ask("s", body)), UpdateComplete, "A=2 B=2 Z")
}

func TestAFailedRollbackCanBeContinued(t *testing.T) {
	h := start(t)
	h.create(h.ask("s", queued))
	h.change(func() { h.refused["update Last"] = true })
	s := h.update(h.ask("s", queued, "Size", "2"))
	h.expect(s, UpdateRollbackFailed, queuedAtFirst)
	h.says(s.Reason, `size "2"`+"\nThe rollback failed: ", `size "1"`)
	h.says(errorOf(h.Engine.Update(t.Context(), h.ask("s", queued))), "continue-update-rollback")
	h.expect(h.await(h.ContinueRollback(t.Context(), region, "s", "", nil)), UpdateRollbackFailed, queuedAtFirst)
	h.says(errorOf(h.ContinueRollback(t.Context(), region, "s", "", []string{"Lost"})), "no resource Lost")
	h.expect(h.await(h.ContinueRollback(t.Context(), region, "s", "", []string{"Last"})), UpdateRollbackComplete, queuedAtFirst)
}

func TestWhatCannotBeDeletedIsNotForgotten(t *testing.T) {
	h := start(t)
	h.create(h.ask("s", queued))
	h.change(func() { h.refused["delete Group"] = true })
	s := h.update(h.ask("s", queued, "Kind", "new"))
	h.expect(s, UpdateComplete, "Group:new Group:old Last=1 Queue>Group:new")
	h.says(s.Reason, "will be tried again", "Group (A::Fake::Thing) could not be deleted")
	h.change(func() { clear(h.refused) })
	h.expect(h.update(h.ask("s", queued, "Kind", "new")), UpdateComplete, "Group:new Last=1 Queue>Group:new")

	h.change(func() { h.refused["delete Last"] = true })
	h.expect(h.destroy("s"), DeleteFailed, "Group:new Last=1 Queue>Group:new")
	h.change(func() { h.refused["delete Group"] = true })
	h.expect(h.await(h.Engine.Delete(t.Context(), DeleteRequest{Region: region, Name: "s", Retain: []string{"Last"}})), DeleteFailed, "Group:new Last=1")
	h.expect(h.await(h.Engine.Delete(t.Context(), DeleteRequest{Region: region, Name: "s", Force: true})), DeleteComplete, "Group:new Last=1")
}

func TestACreationThatHangsCanBeCutShort(t *testing.T) {
	t.Run("by a deletion", func(t *testing.T) {
		h := start(t)
		reached, _ := h.hold("create Last done")
		h.check(errorOf(h.Engine.Create(t.Context(), h.ask("s", queued))))
		reached()
		h.expect(h.destroy("s"), DeleteComplete, "")
	})
	t.Run("by its timeout", func(t *testing.T) {
		h := start(t)
		h.hold("create Last done")
		r := h.ask("s", queued)
		r.Timeout = 200 * time.Millisecond
		s := h.create(r)
		h.expect(s, RollbackComplete, "")
		h.says(s.Reason, "exceeded the specified timeout")
	})
	t.Run("by cancelling its update", func(t *testing.T) {
		h := start(t)
		h.create(h.ask("s", queued))
		reached, _ := h.hold("create Group done")
		h.check(errorOf(h.Engine.Update(t.Context(), h.ask("s", queued, "Kind", "new"))))
		reached()
		h.says(errorOf(h.Engine.Delete(t.Context(), DeleteRequest{Region: region, Name: "s"})), "while in status UPDATE_IN_PROGRESS")
		s := h.await(h.CancelUpdate(t.Context(), region, "s", ""))
		h.expect(s, UpdateRollbackComplete, queuedAtFirst)
		h.equal("reason", s.Reason, "The update was cancelled")
	})
}

func TestAnUpdateUnderWayEndsBeforeItsRollback(t *testing.T) {
	h := start(t)
	h.create(h.ask("s", queued))
	reached, release := h.hold("update Last")
	h.check(errorOf(h.Engine.Update(t.Context(), h.ask("s", queued, "Size", "2"))))
	reached()
	s, err := h.CancelUpdate(t.Context(), region, "s", "")
	release()
	h.expect(h.await(s, err), UpdateRollbackComplete, queuedAtFirst)
	h.says(h.takeCalls(), "update Last, update Last")
}

func TestAHandlerThatPanicsFailsItsResource(t *testing.T) {
	h := start(t)
	h.around = func(context.Context, string) error { panic("oops") }
	s := h.create(h.ask("s", queued))
	h.expect(s, RollbackComplete, "")
	h.says(s.Reason, "has a bug")
}

func TestTagsNoticesProtectionAndTokens(t *testing.T) {
	h := start(t)
	h.files["inner.yaml"] = "Resources: {B: {Type: Thing, Properties: {Colour: red}}}"
	r := h.ask("s", "Resources: {N: {Type: Stack, Properties: {TemplateURL: inner.yaml, TimeoutInMinutes: 5, Tags: [{Key: own, Value: x}]}}}")
	r.Tags, r.Token, r.Protect, r.RoleARN = map[string]string{"team": "a"}, "first", true, "arn:role"
	s := h.create(r)
	h.equal("a repeat", h.create(r).ID, s.ID)
	h.equal("tags", h.tagsOf("B"), "map[own:x team:a]")
	notices, err := h.Notices(t.Context(), s)
	h.check(err)
	h.equal("notices", len(notices), 3)
	h.says(notices, "RoleARN has no effect", "inner.yaml:1", "nobody looks", "TimeoutInMinutes")

	r.Source, r.Tags = Source{Previous: true}, map[string]string{"team": "b"}
	h.says(errorOf(h.Engine.Update(t.Context(), r)), "has been used with CreateStack")
	r.Token = "second"
	h.equal("a repeat", h.update(r).Operation.ID, h.update(r).Operation.ID)
	h.equal("tags", h.tagsOf("B"), "map[own:x team:b]")

	h.says(errorOf(h.Engine.Delete(t.Context(), DeleteRequest{Region: region, Name: "s"})), "TerminationProtection")
	h.check(errorOf(h.Protect(t.Context(), region, "s", false)))
	h.expect(h.destroy("s"), DeleteComplete, "")
}

func TestSecretsAreShownNowhere(t *testing.T) {
	h := start(t)
	h.ssm["key"] = `{"password": "swordfish"}`
	h.files["inner.yaml"] = `
Parameters: {Plain: {Type: String}, Fail: {Type: String}}
Resources:
  Echo: {Type: Custom::Echo, Properties: {Key: !Sub "id-${Plain}", Size: !Ref Plain}}
  Z: {Type: Thing, Metadata: {Note: !Ref Plain}, Properties: {Fail: !Ref Fail, Size: !GetAtt Echo.Size}}
Outputs: {Out: {Value: !GetAtt Echo.Size}}`
	const body = `
Parameters: {Password: {Type: String, NoEcho: true}, Fail: {Type: String, Default: never}}
Resources:
  A: {Type: Thing, Properties: {Size: "{{resolve:secretsmanager:key:SecretString:password}}"}}
  B: {Type: Thing, Properties: {Size: {Fn::Base64: !Ref Password}}}
  N: {Type: Stack, Properties: {TemplateURL: inner.yaml, Parameters: {Plain: !Ref Password, Fail: !Ref Fail}}}
Outputs: {Out: {Value: !GetAtt N.Outputs.Out}}`
	var shown []any
	s := h.create(h.ask("s", body, "Password", "hunter2"))
	h.expect(s, CreateComplete, "A=swordfish B=aHVudGVyMg== Echo=hunter2 Z=hunter2")
	plan, err := h.Plan(t.Context(), h.ask("s", strings.ReplaceAll(body, "Size:", "Kind:"), "Password", "hunter3"))
	h.check(err)
	s = h.update(h.ask("s", body, "Password", "hunter3", "Fail", "update"))
	h.says(s.Reason, `N/Z (A::Fake::Thing) could not be updated: cannot update a thing of the size "****"`)
	h.change(func() { h.refused["delete A"], h.refused["delete B"], h.refused["delete Z"] = true, true, true })
	shown = append(shown, plan, s.Outputs[0].Shown(), h.destroy("s").Reason)

	all, err := h.List(t.Context(), region)
	h.check(err)
	for _, s := range all {
		held, err := h.Resources(t.Context(), s)
		progress, followErr := h.Follow(t.Context(), region, s.ID, 0, 0)
		h.check(errors.Join(err, followErr))
		shown = append(shown, s.Reason, s.Parameters[0].Shown(), progress.Events)
		for _, r := range held {
			shown = append(shown, r.ShownID(), r.Reason, r.Metadata)
		}
	}
	for _, secret := range []string{"hunter", "swordfish", "aHVudGVy"} {
		if text := string(asJSON(shown)); strings.Contains(text, secret) {
			t.Errorf("%s is in %s", secret, text)
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	h := start(t)
	h.create(h.ask("s", queued))
	s := h.destroy("s")
	h.check(h.DB.Update(t.Context(), func(tx *store.Tx) error {
		return errors.Join(events.Put(tx, &Event{RootID: s.ID, Number: maxEvents}), addEvent(tx, s, Event{}))
	}))
	oldest, err := h.Events(t.Context(), s, 3, 10, func(*Event) bool { return true })
	h.check(err)
	h.equal("events before the third", len(oldest), 1)

	h.check(h.DB.Update(t.Context(), func(tx *store.Tx) (err error) {
		for range maxDeletedStacks {
			later := newStack(region, "later")
			later.DeletedAt = time.Now()
			err = errors.Join(err, later.setStatus(tx, DeleteComplete, ""))
		}
		return errors.Join(err, pruneDeleted(tx, region, time.Now()))
	}))
	h.says(errorOf(h.Get(t.Context(), region, s.ID)), "does not exist")
	h.check(h.DB.Update(t.Context(), func(tx *store.Tx) error {
		err := pruneDeleted(tx, region, time.Now().Add(maxDeletedAge))
		leftEvents, _ := events.All(tx)
		leftDeployments, _ := deployments.All(tx)
		h.equal("rows left", len(leftEvents)+len(leftDeployments), 0)
		return err
	}))
}

func TestAWalkEntersACycleOnlyAsALastResort(t *testing.T) {
	var order string
	err := walk([]string{"d", "a", "b", "c"}, map[string][]string{"a": {"b"}, "b": {"a", "d"}, "c": {"b", "gone"}}, func(node string) error {
		order += node
		return nil
	})
	if err != nil || order != "dabc" {
		t.Errorf("got %q, %v", order, err)
	}
}

package stack

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
)

// split has the group in one nested stack, and the queue two levels down in another.
const split = `
Parameters:
  Kind: {Type: String, Default: old}
  Fail: {Type: String, Default: never}
Conditions: {IsOld: !Equals [!Ref Kind, old], IsNew: !Not [!Condition IsOld]}
Resources:
  Groups: {Type: Stack, Properties: {TemplateURL: parts/group.yaml, Parameters: {Kind: !Ref Kind}}}
  Outer: {Type: Stack, Properties: {TemplateURL: parts/outer.yaml, Parameters: {Group: !GetAtt Groups.Outputs.Id}}}
  Gone: {Type: Stack, Condition: IsOld, Properties: {TemplateURL: parts/group.yaml, Parameters: {Kind: gone}}}
  Added: {Type: Stack, Condition: IsNew, Properties: {TemplateURL: parts/group.yaml, Parameters: {Kind: added}}}
  C: {Type: Custom::C, Properties: {Key: !Ref Kind, Kind: !Ref Kind}}
  Last: {Type: Thing, DependsOn: Outer, Properties: {Fail: !Ref Fail, Uses: [!Ref C]}}`

const (
	splitOld = "C:old Fixed:old>Group:old Group:gone Group:old Last>C:old Queue>Group:old"
	splitNew = "C:new Fixed:new>Group:new Group:added Group:new Last>C:new Queue>Group:new"
)

func startSplit(t *testing.T) *harness {
	h := start(t)
	h.files["parts/group.yaml"] = `
Parameters: {Kind: {Type: String}}
Resources: {Group: {Type: Thing, Properties: {Kind: !Ref Kind}}}
Outputs: {Id: {Value: !Sub "${Group},${Kind}"}}`
	h.files["parts/outer.yaml"] = `
Parameters: {Group: {Type: String}}
Resources: {Inner: {Type: Stack, Properties: {TemplateURL: queue.yaml, Parameters: {Group: !Ref Group}}}}`
	h.files["parts/queue.yaml"] = `
Parameters: {Group: {Type: CommaDelimitedList}}
Resources:
  Queue: {Type: Thing, Properties: {Uses: [!Select [0, !Ref Group]]}}
  Fixed: {Type: Thing, Properties: {Uses: [!Select [0, !Ref Group]], Kind: !Select [1, !Ref Group]}}`
	return h
}

// TestACrashAtAnyMoment kills the engine just before, and just after, each call to a handler in turn.
func TestACrashAtAnyMoment(t *testing.T) {
	for name, c := range map[string]struct {
		exists, deletes bool
		parameters      []string
		status          Status
		things          string
	}{
		"create":        {status: CreateComplete, things: splitOld},
		"failed create": {parameters: []string{"Fail", "create"}, status: RollbackComplete},
		"update":        {exists: true, parameters: []string{"Kind", "new"}, status: UpdateComplete, things: splitNew},
		"failed update": {exists: true, parameters: []string{"Kind", "new", "Fail", "update"}, status: UpdateRollbackComplete, things: splitOld},
		"delete":        {exists: true, deletes: true, status: DeleteComplete},
	} {
		t.Run(name, func(t *testing.T) {
			h := startSplit(t)
			begin := func() (*Stack, error) { return h.Engine.Create(t.Context(), h.ask("s", split, c.parameters...)) }
			if c.deletes {
				begin = func() (*Stack, error) { return h.Engine.Delete(t.Context(), DeleteRequest{Region: region, Name: "s"}) }
			} else if c.exists {
				begin = func() (*Stack, error) { return h.Engine.Update(t.Context(), h.ask("s", split, c.parameters...)) }
			}
			for moment := int32(1); ; moment++ {
				if c.exists {
					h.create(h.ask("s", split))
				}
				s, crashed := h.crashAt(moment, begin)
				if h.expect(s, c.status, c.things); !crashed {
					h.equal("there were moments enough", moment > 10, true)
					return
				}
				if !c.deletes {
					h.expect(h.destroy("s"), DeleteComplete, "")
				}
			}
		})
	}
}

// crashAt runs an operation to its end, with a crash and a restart at a moment if that comes.
func (h *harness) crashAt(moment int32, begin func() (*Stack, error)) (s *Stack, crashed bool) {
	var count atomic.Int32
	alive, die := context.WithCancel(h.t.Context())
	defer die()
	h.change(func() {
		crash := h.crash
		h.around = func(context.Context, string) error {
			if count.Add(1) == moment {
				crash()
				die()
			}
			return nil
		}
	})
	s, err := begin()
	h.check(err)
	_, _ = h.Await(alive, region, s.ID, patience) // a crash cuts it short
	if crashed = alive.Err() != nil; crashed {
		h.stop()
		h.run()
	}
	return h.await(s, nil), crashed
}

func TestAFailureDeepInATreeIsTheRootCause(t *testing.T) {
	h := startSplit(t)
	h.create(h.ask("s", split))
	h.equal("no changes", errorOf(h.Engine.Update(t.Context(), h.ask("s", split))), ErrNoChanges)
	h.change(func() { h.refused["create Fixed"] = true })
	s := h.update(h.ask("s", split, "Kind", "new"))
	h.expect(s, UpdateRollbackComplete, splitOld)
	if !strings.HasPrefix(s.Reason, "parts/queue.yaml:5: Outer/Inner/Fixed (A::Fake::Thing) could not be updated: cannot create") {
		t.Errorf("the reason is %q", s.Reason)
	}
	h.equal("no changes", errorOf(h.Engine.Update(t.Context(), h.ask("s", split))), ErrNoChanges)

	held, err := h.Resources(t.Context(), s)
	h.check(err)
	h.says(errorOf(h.Engine.Delete(t.Context(), DeleteRequest{Region: region, Name: held[len(held)-1].PhysicalID})), "is nested in s")
}

func TestARetainedNestedStackStandsAlone(t *testing.T) {
	h := startSplit(t)
	s := h.create(h.ask("s", "Resources: {N: {Type: Stack, DeletionPolicy: Retain, Properties: {TemplateURL: parts/group.yaml, Parameters: {Kind: k}}}}"))
	held, err := h.Resources(t.Context(), s)
	h.check(err)
	h.expect(h.destroy("s"), DeleteComplete, "Group:k")
	h.expect(h.destroy(held[0].PhysicalID), DeleteComplete, "")
}

func TestAnExportInUseCannotChangeOrGo(t *testing.T) {
	h := start(t)
	const exporter = `
Parameters: {Kind: {Type: String}, Name: {Type: String, Default: group}}
Resources: {Group: {Type: Thing, Properties: {Kind: !Ref Kind}}}
Outputs: {Id: {Value: !Ref Group, Export: {Name: !Ref Name}}}`
	const importer = "Resources: {Queue: {Type: Thing, Properties: {Uses: [!ImportValue group]}}}"
	h.create(h.ask("base", exporter, "Kind", "a"))
	h.expect(h.create(h.ask("user", importer)), CreateComplete, "Group:a Queue>Group:a")

	h.says(errorOf(h.Engine.Create(t.Context(), h.ask("rival", exporter, "Kind", "a"))), "already exported by stack base")
	h.says(errorOf(h.Engine.Delete(t.Context(), DeleteRequest{Region: region, Name: "base"})), "Export group cannot be deleted as it is in use by user")
	h.says(errorOf(h.Engine.Update(t.Context(), h.ask("base", exporter, "Kind", "a", "Name", "other"))), "cannot be deleted")
	s := h.update(h.ask("base", exporter, "Kind", "b")) // only the new resource shows that the value changes
	h.expect(s, UpdateRollbackComplete, "Group:a Queue>Group:a")
	h.says(s.Reason, "Export group cannot be updated as it is in use by user")

	h.update(h.ask("user", "Resources: {Queue: {Type: Thing}}"))
	h.expect(h.destroy("base"), DeleteComplete, "Queue")
	left, err := h.Exports(t.Context(), region)
	h.check(err)
	h.equal("exports", len(left), 0)

	h.files["exporter.yaml"], h.files["importer.yaml"] = exporter, importer
	h.expect(h.create(h.ask("both", `
Resources:
  A: {Type: Stack, Properties: {TemplateURL: exporter.yaml, Parameters: {Kind: c}}}
  B: {Type: Stack, DependsOn: A, Properties: {TemplateURL: importer.yaml}}`)), CreateComplete, "Group:c Queue Queue>Group:c")
	h.says(errorOf(h.Engine.Update(t.Context(), h.ask("both", "Resources: {B: {Type: Stack, Properties: {TemplateURL: importer.yaml}}}"))), "in use by another part")
	h.expect(h.destroy("both"), DeleteComplete, "Queue")
}

func TestAnotherStacksOutputIsNotHeld(t *testing.T) {
	h := start(t)
	h.create(h.ask("base", queued))
	const reader = "Resources: {R: {Type: Thing, Properties: {Size: {Fn::GetStackOutput: {StackName: base, OutputName: Kind}}}}}"
	h.says(errorOf(h.Engine.Create(t.Context(), h.ask("s", strings.Replace(reader, "Kind", "Kid", 1)))), "did you mean Kind")
	h.create(h.ask("s", reader))
	h.expect(h.destroy("base"), DeleteComplete, "R=old")
}

func TestChangeSets(t *testing.T) {
	h := startSplit(t)
	propose := func(name string, creates bool, parameters ...string) *ChangeSet {
		c, err := h.CreateChangeSet(t.Context(), ChangeSetRequest{Request: h.ask("s", split, parameters...), ChangeSetName: name, Creates: creates, IncludeNested: true})
		h.check(err)
		return c
	}
	ref := func(name string) ChangeSetRef { return ChangeSetRef{Region: region, Stack: "s", Name: name} }
	propose("unused", true)
	first := propose("first", true)
	h.equal("status", h.await(h.Get(t.Context(), region, "s")).Status, ReviewInProgress)
	h.expect(h.await(h.ExecuteChangeSet(t.Context(), ref("first"), Execution{})), CreateComplete, splitOld)
	h.says(errorOf(h.ExecuteChangeSet(t.Context(), ref(first.ID), Execution{})), "EXECUTE_COMPLETE")
	h.says(errorOf(h.ChangeSet(t.Context(), ref("unused"))), "does not exist")
	h.equal("an empty one", propose("same", false).State, Unavailable)

	var describe func(c *ChangeSet) string
	describe = func(c *ChangeSet) (text string) {
		for _, change := range c.Plan.Changes {
			if text += " " + string(change.Action) + ":" + change.LogicalID; change.Replacement == Replaces {
				text += "!"
			}
			if change.Nested != nil {
				inner, err := h.ChangeSet(t.Context(), ref(change.Nested.ChangeSetID))
				h.check(err)
				text += "(" + describe(inner) + ")"
			}
		}
		return strings.TrimSpace(text)
	}
	h.says(describe(propose("second", false, "Kind", "new")),
		"Modify:Groups(Modify:Group!)", "Modify:Outer(Modify:Inner(Modify:Queue Modify:Fixed))", "Add:Added(Add:Group)", "Remove:Gone", "Modify:Last")
	clear(h.files) // what was checked is what is deployed
	h.expect(h.await(h.ExecuteChangeSet(t.Context(), ref("second"), Execution{})), UpdateComplete, splitNew)
}

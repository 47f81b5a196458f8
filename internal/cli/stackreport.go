package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// report is text for a person, in sections.
type report struct{ strings.Builder }

func (r *report) line(format string, args ...any) {
	r.WriteString(printableLines(fmt.Sprintf(format, args...)) + "\n")
}

// section writes nothing if it has no lines.
func (r *report) section(title string, lines []string) {
	if len(lines) > 0 {
		r.line("\n%s", title)
	}
	for _, line := range lines {
		r.line("  %s", strings.ReplaceAll(line, "\n", "\n    "))
	}
}

// columns lines up rows of cells.
func columns(rows [][]string) []string {
	var lines []string
	for line := range strings.Lines(table(rows)) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}

func (r *report) values(title string, values map[string]string) {
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		rows = append(rows, []string{name, values[name]})
	}
	r.section(title, columns(rows))
}

func (r *report) notices(notices []client.Notice) {
	var lines []string
	for _, n := range notices {
		lines = append(lines, strings.TrimPrefix(fault.SomeOf(n.Subjects, maxNamesShown)+": "+n.Message, ": "))
	}
	r.section("Notices", lines)
}

// kept answers the user who has edited a default, and sees no change.
func (r *report) kept(parameters []string) {
	if len(parameters) > 0 {
		r.line("These parameters keep values other than their defaults, unless -p sets them: %s.", fault.SomeOf(parameters, maxNamesShown))
	}
}

func (r *report) plan(plan client.Plan) {
	r.kept(plan.Kept)
	if plan.Action == client.ActionNone {
		r.line("The stack %s is up to date.", plan.Stack)
		return
	}
	counts := map[client.Action]int{}
	var rows [][]string
	for _, change := range plan.Changes {
		counts[change.Action]++
		rows = append(rows, []string{string(change.Action), change.Name, change.Type})
	}
	var totals []string
	for _, action := range []client.Action{client.ActionCreate, client.ActionUpdate, client.ActionReplace, client.ActionMayReplace, client.ActionDelete} {
		if n := counts[action]; n > 0 && action == client.ActionMayReplace {
			totals = append(totals, fmt.Sprintf("%d that may be replaced", n))
		} else if n > 0 {
			totals = append(totals, fmt.Sprintf("%d to %s", n, action))
		}
	}
	r.line("This would %s the stack %s: %s.", plan.Action, plan.Stack, cmp.Or(strings.Join(totals, ", "), "no resource changes"))
	lines := columns(rows)
	for i, change := range plan.Changes {
		for _, p := range change.Properties {
			for _, difference := range describeProperty(p) {
				lines[i] += "\n" + difference
			}
		}
	}
	r.section("Changes", lines)
	r.impact(plan)
	r.notices(plan.Notices)
}

func (r *report) impact(plan client.Plan) {
	var nodes, data []string
	for _, n := range plan.Nodes {
		fate := map[client.Fate]string{client.FateReplaced: "replaced once idle", client.FateDrained: "ended once idle", client.FateEnded: "ended at once"}[n.Fate]
		if !n.Certain {
			fate = "may be " + fate
		}
		nodes = append(nodes, fmt.Sprintf("%s: %s: %s, because %s.", n.Cluster, fault.SomeOf(n.Nodes, maxNamesShown), fate, n.Reason))
	}
	for _, j := range plan.Jobs {
		ids := each(j.IDs, strconv.Itoa)
		if j.Error != "" {
			nodes = append(nodes, fmt.Sprintf("%s: jobs are cancelled, but which is not known: %s", j.Cluster, j.Error))
		} else {
			nodes = append(nodes, fmt.Sprintf("%s: %s cancelled: %s.", j.Cluster, english.Plural(len(ids), "job", ""), fault.SomeOf(ids, maxNamesShown)))
		}
	}
	for _, d := range plan.Data {
		data = append(data, d.Name+": "+d.Message)
	}
	r.section("Nodes and jobs", nodes)
	r.section("Data", data)
}

// describeProperty has a line for each innermost value that changes.
func describeProperty(p client.PropertyChange) []string {
	lines := differences(p.Name, p.Before, p.After)
	if len(lines) == 0 {
		lines = []string{p.Name + " changes"} // both are masked, or it is not a property
	}
	if p.Replaces {
		lines[0] += " (replaces it)"
	}
	return lines
}

// maxValueShown keeps user data and policies from burying the rest of a plan.
const maxValueShown = 60

func differences(path string, before, after json.RawMessage) (lines []string) {
	if string(before) == string(after) {
		return nil
	}
	var was, will map[string]json.RawMessage
	if json.Unmarshal(before, &was) == nil && json.Unmarshal(after, &will) == nil {
		both := slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(will)))
		slices.Sort(both)
		for _, name := range slices.Compact(both) {
			lines = append(lines, differences(path+"."+name, was[name], will[name])...)
		}
		return lines
	}
	var had, has []json.RawMessage
	if json.Unmarshal(before, &had) == nil && json.Unmarshal(after, &has) == nil && len(had) == len(has) {
		for i := range had {
			lines = append(lines, differences(fmt.Sprintf("%s[%d]", path, i), had[i], has[i])...)
		}
		return lines
	}
	old, next := excerpts(cmp.Or(string(before), "(none)"), cmp.Or(string(after), "(none)"))
	return []string{fmt.Sprintf("%s: %s -> %s", path, old, next)}
}

// excerpts shortens two texts to the part where they first differ.
func excerpts(a, b string) (string, string) {
	x, y := []rune(a), []rune(b)
	same := 0
	for same < min(len(x), len(y)) && x[same] == y[same] {
		same++
	}
	if from := same - maxValueShown/3; from > 0 && max(len(x), len(y)) > maxValueShown {
		a, b = "..."+string(x[from:]), "..."+string(y[from:])
	}
	return shorten(a, maxValueShown), shorten(b, maxValueShown)
}

// failureOf explains a stack that is not as its last operation was to leave it, with the root cause first.
func failureOf(s client.Stack) error {
	var outcome string
	switch s.Status {
	case stack.DeleteComplete:
		outcome = fmt.Sprintf("The stack %s has been deleted meanwhile", s.Name)
	case stack.RollbackComplete:
		outcome = "What was created has been deleted again. Fix the cause, and deploy again"
	case stack.UpdateRollbackComplete:
		outcome = fmt.Sprintf("The stack %s is back as it was", s.Name)
	case stack.DeleteFailed, stack.RollbackFailed:
		outcome = fmt.Sprintf("The stack is %s, and `muster stacks %s` shows what is left. Fix the cause, and run `muster destroy %[2]s`", s.Status, s.Name)
	case stack.UpdateRollbackFailed:
		outcome = fmt.Sprintf("The rollback failed too, and `muster stacks %s` shows where. Fix that, and run "+
			"`aws cloudformation continue-update-rollback --stack-name %[1]s`", s.Name)
	default:
		outcome = fmt.Sprintf("The stack is %s; `muster stacks %s` shows its resources", s.Status, s.Name)
	}
	return errors.New(printableLines(strings.TrimPrefix(s.Reason+"\n"+outcome+".", "\n")))
}

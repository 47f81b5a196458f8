package console

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/diagnosis"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// A page shows the ends of long boot logs. `muster logs` has the whole.
const (
	mostOutputBytes = 32 << 10
	mostRecords     = 200
)

// boot is what has been read of an instance's timeline.
type boot struct {
	instance client.Node
	next     diagnosis.Cursor
	records  []record
	// dropped counts the records that came before those.
	dropped            int
	registered, joined time.Time
}

// record is a step with its output, or else a line of the timeline.
type record struct {
	diagnosis.Event
	// end is a step's last entry, once it has one.
	end    *link.Entry
	output string
	cut    bool
}

func (r record) isStep() bool { return r.Kind == link.EntryStart }

func (r record) failed() bool { return r.end != nil && (r.end.ExitCode == nil || *r.end.ExitCode != 0) }

// readBoot asks only for what is new since the last page of the same instance.
// Name is an instance's id, or a node's or a group's name for its latest instance.
func (v visit) readBoot(c clusterView, name string) (boot, error) {
	b, _ := v.console.boots.get(name)
	b.records = slices.Clone(b.records)
	for more := true; more; {
		logs, err := ask(v, client.GetLogs, client.LogsRequest{Cluster: c.ID, Node: name, From: b.next})
		if err != nil {
			return b, err
		}
		b.instance, b.next, name, more = logs.Node, logs.Next, logs.Node.InstanceID, logs.More
		for _, event := range logs.Events {
			b.add(event)
		}
	}
	if b.next.Offset > 0 { // without a boot log there is little to read, and its absence is told anew each time
		v.console.boots.put(name, b, time.Minute)
	}
	return b, nil
}

func (b *boot) add(event diagnosis.Event) {
	switch event.Status {
	case "REGISTERED":
		b.registered = event.Time
	case "ACTIVE":
		b.joined = event.Time
	}
	var step *record
	for i := len(b.records) - 1; i >= 0 && step == nil; i-- {
		if b.records[i].isStep() && b.records[i].Step() == event.Step() {
			step = &b.records[i]
		}
	}
	switch {
	case event.Kind == link.EntryOutput && step != nil:
		step.output += event.Text
		if len(step.output) > mostOutputBytes {
			step.output, step.cut = strings.Clone(step.output[len(step.output)-mostOutputBytes:]), true
		}
	case event.Kind == link.EntryEnd && step != nil && step.end == nil:
		step.end = &event.Entry
	default:
		b.records = append(b.records, record{Event: event})
		if len(b.records) > mostRecords {
			b.records, b.dropped = b.records[1:], b.dropped+1
		}
	}
}

func (b boot) over() bool { return b.instance.State == cluster.Terminated }

// outcome is how a step stands.
func (b boot) outcome(step record) (tone, string) {
	switch {
	case step.failed():
		return toneBad, step.end.Summary()
	case step.end != nil:
		return toneGood, step.end.Summary()
	case b.over():
		return toneQuiet, "cut short"
	}
	return toneWorking, "running"
}

// line is a record that is not a step, in words.
func (r record) line() (tone, string) {
	switch r.Kind {
	case diagnosis.Milestone:
		text := words(r.Status)
		if !strings.HasSuffix(string(r.Reason), "_SUCCESS") && r.Reason != "" {
			text += " (" + strings.ToLower(words(r.Reason)) + ")"
		}
		return "", strings.TrimSuffix(text+": "+r.Text, ": ")
	case link.EntryFailed:
		return toneBad, r.Summary()
	case link.EntryNotice:
		return toneWarning, r.Summary()
	}
	return toneQuiet, strings.TrimPrefix(r.Step()+": ", ": ") + r.Summary()
}

// bar is a row of the waterfall. Its times are since the launch.
type bar struct {
	name, stage string
	from, to    time.Duration
	tone        tone
}

// waterfall has the first boot alone: a reboot or the shutdown, hours later, would shrink it to nothing.
func (b boot) waterfall() (bars []bar, length time.Duration) {
	launched, end := b.instance.LaunchedAt, cmp.Or(b.instance.EndedAt, time.Now())
	unfinished := toneWorking
	if b.over() {
		unfinished = toneBad
	}
	add := func(name, stage string, from, to time.Time, t tone) {
		if to.IsZero() {
			to, t = end, unfinished
		}
		bars = append(bars, bar{name, stage, from.Sub(launched), max(to.Sub(launched), from.Sub(launched)), t})
		length = max(length, bars[len(bars)-1].to)
	}
	add("Launch and register", "", launched, b.registered, toneQuiet)
	scriptsEnd, stuck := b.registered, b.registered.IsZero()
	for _, r := range b.records {
		if r.Kind == link.EntryBooted || r.Kind == link.EntryFailed {
			stuck = stuck || r.Kind == link.EntryFailed
			break
		}
		if !r.isStep() || r.Stage == link.StageShutdown {
			continue
		}
		var ended time.Time
		if r.end != nil {
			ended = r.end.Time
		}
		t, _ := b.outcome(r)
		if add(r.Name, string(r.Stage), r.Time, ended, t); r.Stage != link.StageReady {
			scriptsEnd, stuck = ended, ended.IsZero()
		}
	}
	if !b.joined.IsZero() || !stuck {
		add("Join Slurm", "", cmp.Or(scriptsEnd, b.joined), b.joined, toneQuiet)
	}
	slices.SortStableFunc(bars, func(a, b bar) int { return cmp.Compare(a.from, b.from) })
	return bars, length
}

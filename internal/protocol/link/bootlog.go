package link

import (
	"fmt"
	"strings"
	"time"
)

// Entry is one line of the boot log in which an agent tells how its boots go.
// The server keeps a copy, so this is a stored format too.
type Entry struct {
	Time time.Time `json:"time"`
	Kind EntryKind `json:"kind"`
	// Stage and Name say which step the entry is about, if any.
	Stage Stage  `json:"stage,omitempty"`
	Name  string `json:"name,omitempty"`
	Text  string `json:"text,omitempty"`

	// ExitCode is nil for a step that could not be started.
	ExitCode *int    `json:"exitCode,omitempty"`
	Seconds  float64 `json:"seconds,omitempty"`

	// Lasting is true of a failure that every node with these launch settings would have.
	Lasting bool `json:"lasting,omitempty"`

	Notices []string      `json:"notices,omitempty"`
	Mounts  []SharedMount `json:"mounts,omitempty"`
	Limit   *LimitMet     `json:"limit,omitempty"`
}

// EntryKind says what an Entry tells.
type EntryKind string

// The kinds. A reader passes over any that it does not know.
const (
	EntryInfo   EntryKind = "info"
	EntryNotice EntryKind = "notice"

	EntryStart  EntryKind = "start"
	EntryOutput EntryKind = "output" // Text is a piece of it, which may end within a line
	EntryEnd    EntryKind = "end"    // Text is what went wrong, where the exit code does not say

	// A boot ends with one of these, which has its Notices.
	EntryBooted EntryKind = "booted" // with the node's Mounts
	EntryFailed EntryKind = "failed" // Text is why, and the instance waits to be terminated

	EntryLimit    EntryKind = "limit"    // a job has met its Limit, at any time after the boot
	EntryShutDown EntryKind = "shutDown" // the shutdown script is over
)

// Stage is a part of an instance's life in which steps run.
type Stage string

// The stages. The two of PCS have its names, which are in the paths of their logs.
const (
	StageUserData     Stage = "userData"
	StageBootstrapped Stage = "nodeBootstrapped"
	StageReady        Stage = "nodeReady"
	StageShutdown     Stage = "shutdown"
	StageDaemon       Stage = "daemon"
)

// MaxBootLogBytes is the most that the server keeps of one instance's boot log.
const MaxBootLogBytes = 16 << 20

// Step names the step that an entry is about, or is "".
func (e Entry) Step() string {
	if e.Name == "" {
		return ""
	}
	return string(e.Stage) + "/" + e.Name
}

// Summary is an entry in words, without its time and step.
func (e Entry) Summary() string {
	switch e.Kind {
	case EntryNotice:
		return "notice: " + e.Text
	case EntryStart:
		return strings.TrimSpace("started " + e.Text)
	case EntryEnd:
		if e.ExitCode == nil {
			return "did not run: " + e.Text
		}
		ending := fmt.Sprintf("exit code %d after %.3f s", *e.ExitCode, e.Seconds)
		return strings.TrimSuffix(ending+": "+e.Text, ": ")
	case EntryBooted:
		return fmt.Sprintf("boot finished in %.3f s", e.Seconds)
	case EntryFailed:
		return "boot failed: " + e.Text
	case EntryShutDown:
		return "ready to be terminated"
	default:
		return e.Text
	}
}

// LogLine is an entry as a line of a log on the node.
func (e Entry) LogLine() string {
	return e.Time.UTC().Format("2006-01-02T15:04:05.000Z ") + strings.TrimPrefix(e.Step()+": ", ": ") + e.Summary() + "\n"
}

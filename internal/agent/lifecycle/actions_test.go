package lifecycle

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/bootlog/bootlogtest"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func TestScriptsRunInOrderWithTheirArgumentsAndPCSsVariables(t *testing.T) {
	n := newTestNode(t)
	first := n.shell("first", `printf '%s|' "$@" "$PCS_CLUSTER_NAME" "$PCS_NODE_ID" "$PCS_IS_FIRST_BOOT" "$PWD"`)
	first.Arguments = []string{"a b", "$HOME"}
	entries, err := n.run(first, n.shell("second", "echo second >/dev/stderr"))
	if got, want := bootlogtest.Output(entries), "a b|$HOME|lab|cpu-1|1|/|second\n"; err != nil || got != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	wantIn(t, n.file(actionLogs+"/nodeBootstrapped/second.log"), "second\n")
	wantIn(t, n.file(actionLogs+"/executor.log"), "nodeBootstrapped/first: started s3://bucket/first", "nodeBootstrapped/second: exit code 0")
	if info, err := os.Stat(n.onDisk(actionLogs)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder of logs: %v, %v; want it closed to users", info, err)
	}
}

func TestOnErrorDecidesWhatFollowsAFailure(t *testing.T) {
	for _, c := range []struct {
		policy, output, logged string
		endsBoot               bool
	}{
		{"", "bad\n", "bad: exit code 3", true},
		{link.Terminate, "bad\n", "bad: exit code 3", true},
		{link.StopSequence, "bad\n", `next: did not run: "bad" stopped the sequence`, false},
		{link.Continue, "bad\nnext\n", "next: exit code 0", false},
	} {
		t.Run(c.policy, func(t *testing.T) {
			n := newTestNode(t)
			bad := n.shell("bad", "echo bad; exit 3")
			bad.OnError = c.policy
			entries, err := n.run(bad, n.shell("next", "echo next"))
			if got := bootlogtest.Output(entries); got != c.output || (err != nil) != c.endsBoot {
				t.Errorf("got %q and %v, want %q", got, err, c.output)
			}
			wantIn(t, logText(entries), c.logged)
			const why = `the nodeBootstrapped script "bad" exited with code 3`
			if c.endsBoot {
				wantIn(t, err, why)
			} else {
				wantIn(t, strings.Join(n.Notices(), "\n"), "onError is "+c.policy, why)
			}
		})
	}
}

func TestWhatARebootRuns(t *testing.T) {
	for caching, want := range map[string]string{"": "old 0\n", link.CacheOnce: "old 0\n", link.RefreshOnReboot: "new 0\n"} {
		n := newTestNode(t)
		n.Boot.Node.Lifecycle.Caching = caching
		once, always := n.shell("once", "echo once"), n.shell("always", "echo old $PCS_IS_FIRST_BOOT")
		always.Execution = link.EveryBoot
		if entries, err := n.run(once, always); err != nil || bootlogtest.Output(entries) != "once\nold 1\n" {
			t.Fatalf("the first boot: %v\n%s", err, logText(entries))
		}

		n.FirstBoot = false
		n.shell("always", "echo new $PCS_IS_FIRST_BOOT")
		if entries, err := n.run(once, always); err != nil || bootlogtest.Output(entries) != want {
			t.Errorf("caching %q: got %v and\n%swant %q", caching, err, logText(entries), want)
		}
	}
}

func TestAMissingScriptFailsEarlyOnlyIfThatIsCertain(t *testing.T) {
	for _, c := range []struct {
		firstPolicy, missingPolicy string
		fails                      bool
	}{
		{link.Terminate, link.Terminate, true},
		{link.Continue, "", true},
		{link.StopSequence, link.Terminate, false},
		{link.Terminate, link.StopSequence, false},
		{link.Terminate, link.Continue, false},
	} {
		n := newTestNode(t)
		first, missing := n.shell("first", "echo ran"), n.stored("missing", nil)
		first.OnError, missing.OnError = c.firstPolicy, c.missingPolicy
		n.Boot.Node.Lifecycle.Ready = []link.Script{first, missing}
		_, ready := n.Download(t.Context())
		err := n.CheckDownloads(t.Context(), ready)
		failure, failed := errors.AsType[*Failure](err)
		if failed != c.fails || failed && (failure.Stage != link.StageReady || failure.Name != "missing") {
			t.Errorf("%+v: got %v", c, err)
		}
		if output := bootlogtest.Output(n.newEntries()); output != "" {
			t.Errorf("%+v: a script ran, and printed %q", c, output)
		}
	}
}

func TestAScriptRunsHoweverItWasSaved(t *testing.T) {
	n := newTestNode(t)
	entries, err := n.run(n.stored("windows", "\ufeff#!/bin/sh\r\nif true; then\r\necho ran\r\nfi\r\n"))
	if got := bootlogtest.Output(entries); err != nil || got != "ran\n" {
		t.Errorf("got %q and %v", got, err)
	}
	wantIn(t, strings.Join(n.Notices(), "\n"), `"windows" starts with a byte-order mark and has Windows (CRLF) line ends`)
}

func TestAShutdownScriptIsToldWhyAndHasItsOwnDeadline(t *testing.T) {
	n := newTestNode(t)
	n.RunShutdown(t.Context(), link.Shutdown{Location: n.shell("a", "echo $MUSTER_SHUTDOWN_REASON").Location, Timeout: time.Minute, Reason: "Idle"})
	wantIn(t, logText(n.newEntries()), "shutdown/on-shutdown: Idle\n", "shutdown/on-shutdown: exit code 0")

	n.RunShutdown(t.Context(), link.Shutdown{Location: n.shell("b", "sleep 600").Location, Timeout: 2 * time.Second})
	wantIn(t, logText(n.newEntries()), "was ended at its deadline", "muster:shutdown-timeout")
}

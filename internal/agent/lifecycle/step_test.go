package lifecycle

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/bootlog/bootlogtest"
	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func shellStep(commands string) Step {
	return Step{Stage: link.StageUserData, Name: "step", Args: []string{"/bin/sh", "-c", commands}, LogPath: "/step.log"}
}

// fifo makes $ROOT/fifo, and returns its path.
func (n *testNode) fifo() string {
	path := n.onDisk("fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		n.t.Fatal(err)
	}
	return path
}

func TestAStepIsEndedAtItsDeadline(t *testing.T) {
	n := newTestNode(t)
	n.Boot.Node.Scripts.Timeout = 50 * time.Millisecond
	wantIn(t, n.Run(t.Context(), shellStep("sleep 600")), "deadline of 50ms", "muster:script-timeout")
}

func TestAStepThatIgnoresSIGTERMIsKilledWithWhatItStarted(t *testing.T) {
	n := newTestNode(t)
	// The reader sees the end of the FIFO only when every process that holds it has gone.
	held, err := os.OpenFile(n.fifo(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = held.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		ended <- n.Run(ctx, shellStep(`trap '' TERM; exec 3>"$ROOT/fifo"; sleep 600 & echo started; wait`))
	}()
	n.awaitOutput("started")

	cancel()
	wantIn(t, <-ended, "the node is going down")
	wantIn(t, logText(n.newEntries()), "exit code 137")
	_ = held.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := held.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("what the step started lives on: %v", err)
	}
}

func TestADaemonOutlivesItsStepAndCanStillWrite(t *testing.T) {
	n := newTestNode(t)
	fifo := n.fifo()
	if err := n.Run(t.Context(), shellStep(`(read go <"$ROOT/fifo"; echo late) &`)); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(fifo, []byte("go\n"), 0); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if !reachServer.Until(ctx, func() bool { return n.file("/step.log") == "late\n" }) {
		t.Errorf("the step's log has %q", n.file("/step.log"))
	}
	if got := bootlogtest.Output(n.newEntries()); got != "" {
		t.Errorf("the boot log has %q after the step's end", got)
	}
}

func TestLongOutputKeepsItsHeadAndTailInTheBootLog(t *testing.T) {
	n := newTestNode(t)
	if err := n.Run(t.Context(), shellStep("echo head; yes é | head -n 400000; echo tail")); err != nil {
		t.Fatal(err)
	}
	entries := n.newEntries()
	output := bootlogtest.Output(entries)
	if !strings.HasPrefix(output, "head\n") || !strings.HasSuffix(output, "tail\n") || len(output) > headBytes+tailBytes+3 {
		t.Errorf("the boot log has %d bytes of output, from %.10q", len(output), output)
	}
	if head := output[:headBytes/2]; strings.ContainsRune(strings.ToValidUTF8(head, ""), '\ufffd') {
		t.Error("a character was split between two entries")
	}
	wantIn(t, logText(entries), "bytes of output are left out here; the node has them in /step.log")
	if got, want := len(n.file("/step.log")), 400000*len("é\n")+10; got != want {
		t.Errorf("the node's log has %d bytes, want %d", got, want)
	}
}

func TestEndlessOutputEndsTheStep(t *testing.T) {
	wantIn(t, newTestNode(t).Run(t.Context(), shellStep("yes")), "more than 64 MiB of output")
}

func TestAMissingInterpreterIsNamedAsTheCause(t *testing.T) {
	n := newTestNode(t)
	entries, err := n.run(n.stored("odd", "#!/no/such/interpreter\n"))
	wantIn(t, err, "names an interpreter")
	wantIn(t, logText(entries), "odd: did not run")
}

func TestNoticesOfMustersProgramsAreCollectedOnce(t *testing.T) {
	n := newTestNode(t)
	if err := errors.Join(os.Mkdir(n.onDisk("run"), 0o755), os.WriteFile(n.onDisk(notice.Path), []byte("Before.\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if err := n.Run(t.Context(), shellStep(`printf 'During.\nDuring.\n' >>"$ROOT`+notice.Path+`"`)); err != nil {
		t.Fatal(err)
	}
	if got := n.Notices(); !slices.Equal(got, []string{"Before.", "During."}) {
		t.Errorf("the notices are %q", got)
	}
	// A program tells the second in the step's output itself.
	if log := logText(n.newEntries()); !strings.Contains(log, "notice: Before.") || strings.Contains(log, "During.") {
		t.Errorf("the boot log has\n%s", log)
	}
	for i := range 2 * maxNotices {
		n.Notice("%d", i)
	}
	if got := len(n.Notices()); got != maxNotices {
		t.Errorf("%d notices are kept", got)
	}
}

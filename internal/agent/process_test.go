package agent

import (
	"io"
	"sync"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/reaper"
)

// children is shared, as a process can have only one reaper.
var children = sync.OnceValue(func() *reaper.Reaper { return reaper.New(nil) })

func TestASignalThatComesAfterTheExitGoesNowhere(t *testing.T) {
	var signalled []int
	sendSignal = func(pid int, _ syscall.Signal) error {
		signalled = append(signalled, pid)
		return nil
	}
	t.Cleanup(func() { sendSignal = syscall.Kill })
	a := &agent{children: children()}
	p, err := a.startPiped(a.rootCommand([]string{"true"}))
	if err != nil {
		t.Fatal(err)
	}
	group := -p.cmd.Process.Pid

	p.signal(syscall.SIGINT)
	p.wait(t.Context(), io.Discard, io.Discard, 0)
	if err := p.cmd.Process.Release(); err != nil { // this makes its Pid -1
		t.Fatal(err)
	}
	p.signal(syscall.SIGINT)
	if len(signalled) != 1 || signalled[0] != group {
		t.Errorf("signalled %d, want only %d", signalled, group)
	}
}

package agent

import (
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

func TestHowLongASilentDaemonIsGiven(t *testing.T) {
	const probe = 10 * time.Second
	for name, c := range map[string]struct {
		busyFor      time.Duration
		earlierHangs int
		want         time.Duration
	}{
		"idle":                      {0, 0, 90 * time.Second},
		"busy for a while":          {5 * time.Minute, 0, 5*time.Minute + 90*time.Second},
		"busy for ever":             {time.Hour, 0, 10 * time.Minute},
		"busy, and restarted twice": {time.Hour, 2, 40 * time.Minute},
	} {
		clock, start, silence := hangClock{earlierHangs: c.earlierHangs}, time.Now(), probe
		for !clock.hung(start.Add(silence-probe), start.Add(silence), silence <= c.busyFor) {
			silence += probe
		}
		if silence != c.want {
			t.Errorf("%s: hung after %s, want %s", name, silence, c.want)
		}
	}
}

func TestAProcessAtWorkIsToldFromOneThatIsStopped(t *testing.T) {
	cmd := exec.Command("sh", "-c", "while :; do :; done")
	exited, err := children().Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cmd.Process.Kill(); <-exited }()
	until := func(what string, holds func(pid int) bool) {
		for deadline := time.Now().Add(time.Minute); !holds(cmd.Process.Pid); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("it is never %s", what)
			}
		}
	}
	until("at work", func(pid int) bool { return hasActiveThread(pid) && cpuSeconds(pid) > 0 })
	if err := cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	until("at rest", func(pid int) bool { return !hasActiveThread(pid) })
}

func TestWhichDeathsCallForARepair(t *testing.T) {
	const killed = 128 + int(syscall.SIGKILL)
	type end struct {
		code  int
		words string
		lived time.Duration
	}
	fatal, other, late := end{1, "a", time.Second}, end{1, "b", time.Second}, end{1, "a", time.Hour}
	for name, c := range map[string]struct {
		ends []end
		// want has an r for each end that calls for a repair, and a dot for each other.
		want string
	}{
		"the third in a row, once":   {[]end{late, fatal, fatal, fatal}, "..r."},
		"again for another cause":    {[]end{fatal, fatal, fatal, other}, "..rr"},
		"none that are far apart":    {[]end{late, late, late}, "..."},
		"no kill":                    {[]end{{code: killed}, {code: killed}, {code: killed}}, "..."},
		"none across a sound ending": {[]end{fatal, fatal, {}, fatal}, "...."},
	} {
		var health daemonHealth
		got := ""
		for _, e := range c.ends {
			due := health.noteEnd(e.code, slurm.Death{LastWords: e.words, Lived: e.lived})
			got += map[bool]string{true: "r", false: "."}[due]
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

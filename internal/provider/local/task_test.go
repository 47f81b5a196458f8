package local_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local"
)

const lingerPath = "/lingering"

// act is a task that does one of a guest's actions.
func act(action string, args []string) error {
	result, err := guestAction(action, args)
	fmt.Print(result)
	return err
}

// linger is a task that writes, tells the endpoint so, and never ends.
func linger(endpoint, output string) error {
	fmt.Print(output)
	_, err := get(endpoint + lingerPath)
	for err == nil {
		_ = unix.Pause()
	}
	return err
}

func (in *installation) endlessTask(output string) ([]string, <-chan struct{}) {
	return []string{nodepath.Binary, "linger", in.Endpoint(), output}, in.lingering
}

func newTask(args ...string) provider.Task {
	return provider.Task{
		Image: imageID, Command: append([]string{nodepath.Binary}, args...), MemoryMiB: 128,
		Env: []string{"GREETING=hello"}, Files: map[string][]byte{"input.txt": []byte("given")},
	}
}

func TestTaskIsConfined(t *testing.T) {
	in := install(t, local.EgressNAT)
	in.network("net", "a")
	neighbour := in.start(guestSpec("net", "a"))
	for _, test := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"act", "get", in.Endpoint()}, 0, "api"},
		{[]string{"act", "read", "input.txt"}, 0, "given"},
		{[]string{"act", "read", "/proc/self/environ"}, 0, "GREETING=hello"},
		{[]string{"act", "read", "/proc/self/status"}, 0, "Uid:\t65534\t65534"},
		{[]string{"act", "read", "/proc/self/status"}, 0, "CapBnd:\t0000000000000000"},
		{[]string{"act", "read", "/proc/self/status"}, 0, "NoNewPrivs:\t1"},
		{[]string{"act", "write", "/tmp/scratch", "x"}, 0, ""},
		{[]string{"act", "write", "input.txt", "x"}, 1, "read-only file system"},
		{[]string{"act", "get", neighbour.url("hostname")}, 1, "network is unreachable"},
		{[]string{"act", "resolve", "a"}, 1, "connection refused"},
		{[]string{"allocate"}, 137, ""},
	} {
		exit, err := in.RunTask(t.Context(), newTask(test.args...))
		if err != nil || exit.Code != test.code || !strings.Contains(exit.Output, test.want) {
			t.Errorf("%q gave %+v, %v, want code %d and %q", test.args, exit, err, test.code, test.want)
		}
	}

	broken := newTask()
	broken.Command = []string{"/missing"}
	_, err := in.RunTask(t.Context(), broken)
	wantError(t, err, "/missing")
	broken.Files = map[string][]byte{"../escape": nil}
	_, err = in.RunTask(t.Context(), broken)
	wantError(t, err, `file name "../escape"`)
	if left := in.taskDisks(); len(left) > 0 {
		t.Errorf("tasks left %q", left)
	}
}

func (in *installation) taskDisks() []string {
	in.t.Helper()
	entries, err := os.ReadDir(filepath.Join(in.options.Dir, "instances"))
	must(in.t, err)
	var names []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "task-") {
			names = append(names, entry.Name())
		}
	}
	return names
}

func TestTaskEndsWithTheServer(t *testing.T) {
	in := install(t, local.EgressNone)
	task, ended := newTask("linger", in.Endpoint(), ""), make(chan provider.Exit, 1)
	go func() {
		exit, _ := in.RunTask(t.Context(), task)
		ended <- exit
	}()
	select {
	case <-in.lingering:
	case exit := <-ended:
		t.Fatalf("the task ended early: %+v", exit)
	}
	if running := in.taskDisks(); len(running) != 1 {
		t.Fatalf("the disks of tasks are %q, want one", running)
	}
	must(t, in.Close())
	if exit, left := <-ended, in.taskDisks(); exit.Code != 137 || len(left) > 0 {
		t.Errorf("the task gave %+v and left %q, want SIGKILL's code and nothing", exit, left)
	}
}

func BenchmarkTask(b *testing.B) {
	in := install(b, local.EgressNone)
	for b.Loop() {
		_, err := in.RunTask(b.Context(), newTask("exit", "0", ""))
		must(b, err)
	}
}

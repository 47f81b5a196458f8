package statedir

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"testing"
)

const holdVariable = "MUSTER_TEST_HOLD"

// TestMain can play a server, because a POSIX lock keeps out only other processes.
func TestMain(m *testing.M) {
	if dir := os.Getenv(holdVariable); dir != "" {
		take := Dir(dir).Lock
		if slices.Contains(os.Args, "upkeep") {
			take = Dir(dir).LockForUpkeep
		}
		lock, err := take()
		if err == nil && slices.Contains(os.Args, "announce") {
			err = lock.Announce()
		}
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = lock.Close()
		return
	}
	m.Run()
}

func holdIn(t *testing.T, dir Dir, args ...string) *exec.Cmd {
	server := exec.CommandContext(t.Context(), os.Args[0], args...)
	server.Env = append(os.Environ(), holdVariable+"="+string(dir))
	_, stdinErr := server.StdinPipe()
	stdout, stdoutErr := server.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr, server.Start()); err != nil {
		t.Fatal(err)
	}
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "<nil>\n" {
		t.Fatalf("the first server got %q", line)
	}
	return server
}

func TestLockKeepsOutASecondServerUntilTheFirstDies(t *testing.T) {
	dir := Dir(t.TempDir())
	wantHolder := func(want int) {
		t.Helper()
		if pid, err := dir.ServerPID(); pid != want || err != nil {
			t.Fatalf("the holder is %d, %v; want %d", pid, err, want)
		}
	}
	wantHolder(0)

	server := holdIn(t, dir)
	if _, err := dir.Lock(); !errors.Is(err, ErrLocked) {
		t.Fatalf("the second server got %v", err)
	}
	wantHolder(server.Process.Pid)

	_ = server.Process.Kill()
	_ = server.Wait()
	wantHolder(0)
	lock, err := dir.Lock()
	if err != nil {
		t.Fatal(err)
	}
	_ = lock.Close()
}

func TestAServerIsStartingUntilItAnnounces(t *testing.T) {
	for step, starting := range map[string]bool{"lock": true, "announce": false} {
		dir := Dir(t.TempDir())
		server := holdIn(t, dir, step)
		want := Process{PID: server.Process.Pid, Starting: starting}
		if got, err := dir.ServerProcess(); got != want || err != nil {
			t.Errorf("after %s the server is %+v, %v; want %+v", step, got, err, want)
		}
		_, _ = server.Process.Kill(), server.Wait()
	}
}

func TestUpkeepKeepsOutAServerAndIsNotTakenForOne(t *testing.T) {
	dir := Dir(t.TempDir())
	restore := holdIn(t, dir, "upkeep")
	defer func() { _, _ = restore.Process.Kill(), restore.Wait() }()
	if _, err := dir.Lock(); !errors.Is(err, ErrLocked) {
		t.Errorf("a server got %v", err)
	}
	if pid, err := dir.ServerPID(); pid != 0 || err != nil {
		t.Errorf("the server is said to be %d, %v", pid, err)
	}
}

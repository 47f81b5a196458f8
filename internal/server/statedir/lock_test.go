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
	if starting, err := dir.IsStarting(); !starting || err != nil {
		t.Fatalf("a server that has announced no address is taken to have: %v", err)
	}

	_ = server.Process.Kill()
	_ = server.Wait()
	wantHolder(0)
	lock, err := dir.Lock()
	if err != nil {
		t.Fatal(err)
	}
	_ = lock.Close()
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

// Package rootless makes an ordinary user root enough to run Muster.
//
// A command runs itself again in a user namespace where the user is root and
// their subordinate ids appear at idmap.HostBase, so the rest of Muster finds
// the owners that it would on the host. Every command makes its own namespace.
// They are alike, so no process has to keep one.
package rootless

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"os/user"
	"runtime"
	"strconv"
	"syscall"

	subids "github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

const (
	// leastIDs reaches nobody, the last id that every image has.
	leastIDs = 65536

	// stageVariable tells a process that Run started how far it has got.
	stageVariable, unmapped, mapped = "MUSTER_ROOTLESS_STAGE", "unmapped", "mapped"
	// gateFD gives such a process a byte once its ids are mapped.
	gateFD = 3

	// NamespaceFix is for a host that keeps user namespaces from ordinary users.
	NamespaceFix = "as root, sysctl -w user.max_user_namespaces=65536, and on Ubuntu kernel.apparmor_restrict_unprivileged_userns=0"
)

// Obstacle is what keeps this user from running Muster.
type Obstacle struct{ Cause, Fix string }

func (o *Obstacle) Error() string { return o.Cause + "; " + o.Fix }

// Check tries what Run needs, and returns nil if all is there.
func Check() *Obstacle {
	cmd := exec.Command("/bin/sh", "-c", fmt.Sprintf("read -r _ <&%d", gateFD))
	obstacle := start(cmd)
	if obstacle == nil {
		_ = cmd.Wait() // that it started is the answer
	}
	return obstacle
}

// Run runs this process's command line again as the namespace's root, and
// returns its exit status. That process must call Resume.
func Run() (status int, obstacle *Obstacle) {
	// The parent-death signal comes when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(signals)

	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: os.Args, Env: append(os.Environ(), stageVariable+"="+unmapped),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if obstacle := start(cmd); obstacle != nil {
		return 0, obstacle
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case received := <-signals:
			_ = cmd.Process.Signal(received) // it may have just ended
		case <-ended:
			if how := cmd.ProcessState.Sys().(syscall.WaitStatus); how.Signaled() {
				return 128 + int(how.Signal()), nil
			}
			return cmd.ProcessState.ExitCode(), nil
		}
	}
}

// Resume finishes the way into the namespace. It does nothing in a process that Run did not start.
func Resume() error {
	switch os.Getenv(stageVariable) {
	case unmapped:
		gate := os.NewFile(gateFD, "gate")
		_, err := gate.Read(make([]byte, 1))
		self, selfErr := os.Executable()
		if err := errors.Join(err, selfErr, gate.Close(), os.Setenv(stageVariable, mapped)); err != nil {
			return fmt.Errorf("enter a user namespace: %w", err)
		}
		// Only a program that starts as root gets root's capabilities.
		return syscall.Exec(self, os.Args, os.Environ())
	case mapped:
		return errors.Join(os.Unsetenv(stageVariable), unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGTERM), 0, 0, 0))
	}
	return nil
}

// start starts a command in a new user namespace, maps its ids, and opens its gate.
func start(cmd *exec.Cmd) *Obstacle {
	uids, gids, obstacle := findRanges("/etc/subuid", "/etc/subgid", userName(), os.Getuid())
	if obstacle != nil {
		return obstacle
	}
	gate, opener, err := os.Pipe()
	if err == nil {
		defer func() { _, _ = gate.Close(), opener.Close() }()
		cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{gate}, &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}
		err = cmd.Start()
	}
	if err != nil {
		return &Obstacle{"this user cannot make a user namespace: " + err.Error(), NamespaceFix}
	}
	if obstacle = mapIDs("newuidmap", cmd.Process.Pid, os.Getuid(), uids); obstacle == nil {
		obstacle = mapIDs("newgidmap", cmd.Process.Pid, os.Getgid(), gids)
	}
	if obstacle != nil {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		return obstacle
	}
	_, _ = opener.WriteString("\n") // the wait tells of a command that has died
	return nil
}

func mapIDs(program string, pid, own int, ids subids.SubID) *Obstacle {
	var args []string
	for _, number := range []int64{int64(pid), 0, int64(own), 1, idmap.HostBase, ids.SubID, ids.Count} {
		args = append(args, strconv.FormatInt(number, 10))
	}
	output, err := exec.Command(program, args...).CombinedOutput()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return &Obstacle{program + " is not installed", "apt-get install uidmap"}
	case err != nil:
		return &Obstacle{
			fmt.Sprintf("%s failed (%v): %s", program, err, bytes.TrimSpace(output)),
			"run Muster with your own primary group, and outside any service or container that forbids new privileges",
		}
	}
	return nil
}

// userName falls back on $USER for an account that only a directory server knows.
func userName() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return strconv.Itoa(os.Getuid())
}

// findRanges takes the first range of each file that is large enough, so that
// adding another does not change who owns the files of images.
func findRanges(uidFile, gidFile, name string, uid int) (uids, gids subids.SubID, _ *Obstacle) {
	var found []subids.SubID
	for _, file := range []string{uidFile, gidFile} {
		ranges, _ := subids.ParseSubIDFileFilter(file, func(r subids.SubID) bool { // a missing file has none
			return (r.Name == name || r.Name == strconv.Itoa(uid)) && r.Count >= leastIDs
		})
		if len(ranges) == 0 {
			return uids, gids, &Obstacle{
				fmt.Sprintf("%s has no range of %d ids or more for %s", file, leastIDs, name),
				"as root, usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 " + name + ", with a range that nobody has",
			}
		}
		found = append(found, ranges[0])
	}
	uids, gids = found[0], found[1]
	uids.Count = min(uids.Count, gids.Count, idmap.Size)
	gids.Count = uids.Count
	return uids, gids, nil
}

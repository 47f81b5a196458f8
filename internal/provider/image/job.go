package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/gofrs/flock"
)

const (
	systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

	heartbeat    = 10 * time.Second
	failureLines = 15
)

// job is one build: its workspace, its log and the progress that it shows.
type job struct {
	*workspace
	log      *os.File
	progress io.Writer
	started  time.Time
	// held keeps the images whose layers the build borrows.
	held []*flock.Flock
}

// runJob gives build a job and clears up after it. Only a failure keeps its log.
func (s *Store) runJob(ctx context.Context, name string, progress io.Writer, build func(*job) (Image, error)) (Image, error) {
	if os.Geteuid() != 0 {
		return Image{}, errors.New("building an image needs root, or a user with subordinate ids; run it with sudo, or see what `muster doctor` finds missing")
	}
	w, err := s.newWorkspace()
	if err != nil {
		return Image{}, err
	}
	defer w.discard()
	// One log per name bounds what failures leave behind. Unlinking the last one
	// keeps two builds of one name from writing to the same file.
	logFile := s.path(logsDir, name+".log")
	_ = os.Remove(logFile)
	log, err := os.OpenFile(logFile, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return Image{}, err
	}
	defer func() { _ = log.Close() }()

	j := &job{workspace: w, log: log, progress: progress, started: time.Now()}
	img, err := build(j)
	for _, lock := range j.held {
		release(lock)
	}
	switch {
	case err == nil:
		_ = os.Remove(logFile)
		j.report("Built image %s (%s) with Slurm %s", img.Name, img.ID, img.SlurmVersion)
		return img, nil
	case ctx.Err() != nil:
		return Image{}, fmt.Errorf("the build of image %s was stopped: %w", name, ctx.Err())
	default:
		return Image{}, fmt.Errorf("build image %s: %w", name, err)
	}
}

func (j *job) report(format string, args ...any) {
	elapsed := int(time.Since(j.started).Seconds())
	_, _ = fmt.Fprintf(j.progress, "[%d:%02d] %s\n", elapsed/60, elapsed%60, fmt.Sprintf(format, args...))
}

// command is a shell script that runs on the host.
type command struct {
	what   string // names the command in an error
	script string
	dir    string
	env    []string
	stdout io.Writer // the log, if nil
	// shifted gives the files that it makes a node's owners, in place of the host's.
	shifted bool
}

// run runs c in mount and pid namespaces of its own. However it or this process
// ends, the kernel then removes all its mounts and children.
func (j *job) run(ctx context.Context, c command) error {
	logStart := j.logSize()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-euc", "umask 022; mount -t proc proc /proc\n"+c.script)
	cmd.Dir = c.dir
	cmd.Env = append([]string{"PATH=" + systemPath + ":" + os.Getenv("PATH"), "LC_ALL=C.UTF-8"}, c.env...)
	cmd.Stdout, cmd.Stderr = j.log, j.log
	if c.stdout != nil {
		cmd.Stdout = c.stdout
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNS, // unlike a clone flag, this also makes every mount private
		Pdeathsig:    syscall.SIGKILL,
		Setsid:       true,
	}
	if c.shifted {
		asNodeRoot(cmd.SysProcAttr)
	}

	done := make(chan error)
	go func() {
		// The parent-death signal comes when the thread that forked ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		done <- cmd.Run()
	}()
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			j.report("  %.100s", j.lastLines(logStart, 1))
		case err := <-done:
			if err != nil {
				return fmt.Errorf("%s failed (%w); its last lines:\n%s\nThe full log is %s",
					c.what, err, j.lastLines(logStart, failureLines), j.log.Name())
			}
			return nil
		}
	}
}

func (j *job) logSize() int64 {
	info, err := j.log.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

// lastLines returns, indented and as plain text, up to n lines that were logged after offset.
func (j *job) lastLines(offset int64, n int) string {
	const window = 8 << 10
	text := make([]byte, window)
	read, _ := j.log.ReadAt(text, max(offset, j.logSize()-window))
	text = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`).ReplaceAll(text[:read], nil)
	lines := strings.FieldsFunc(string(text), func(r rune) bool { return r != '\t' && unicode.IsControl(r) })
	if len(lines) == 0 {
		return "  (no output)"
	}
	return "  " + strings.Join(lines[max(0, len(lines)-n):], "\n  ")
}

func requireRunc() error {
	if _, err := FindProgram("runc"); err != nil {
		return errors.New("runc is not installed; install the package of that name")
	}
	return nil
}

// FindProgram looks for a program where a build does: in the system's
// directories, which an ordinary user's PATH may lack, and then in PATH.
func FindProgram(name string) (string, error) {
	for dir := range strings.SplitSeq(systemPath, ":") {
		if path, err := exec.LookPath(dir + "/" + name); err == nil {
			return path, nil
		}
	}
	return exec.LookPath(name)
}

// parseSlurmVersion reads the output of `slurmd -V`, such as "slurm-wlm 24.11.5".
func parseSlurmVersion(output string) (string, error) {
	match := regexp.MustCompile(`(?m)^slurm\S* (\d+\.\d+\.\d+)`).FindStringSubmatch(output)
	if match == nil {
		return "", fmt.Errorf("`slurmd -V` printed %.100q and no version; an image needs a working Slurm", output)
	}
	return match[1], nil
}

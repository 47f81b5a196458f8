// Package rig drives the built muster binary, for the end-to-end tests and the
// benchmark. A failed step ends the test, so its callers read as plain journeys.
package rig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/lib/testnet"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// T is the part of testing.TB that the rig needs.
type T interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

const binaryVariable = "MUSTER_TEST_BINARY"

// Prepare builds the binary, unless MUSTER_TEST_BINARY names one, and the stock
// images, unless they are cached. It then moves the process into a network namespace
// of its own. Call it first in TestMain or main.
func Prepare() {
	if err := prepare(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	testnet.Isolate()
	prepareSites()
}

func prepare() error {
	run := func(name string, args ...string) error {
		cmd := exec.Command(name, args...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		return cmd.Run()
	}
	if Binary() == "" {
		root, err := moduleRoot()
		if err != nil {
			return err
		}
		binary := filepath.Join(root, "bin", "muster")
		if err := errors.Join(run("go", "build", "-C", root, "-o", binary, "./cmd/muster"), os.Setenv(binaryVariable, binary)); err != nil {
			return fmt.Errorf("build muster: %w", err)
		}
	}
	return run(Binary(), "image", "build", "systemd")
}

func moduleRoot() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(goMod))), nil
}

// Binary is the muster under test.
func Binary() string { return os.Getenv(binaryVariable) }

// Patience bounds every command and every wait. It is long because it only
// ever decides how soon a failure is reported. MUSTER_TEST_PATIENCE replaces it.
var Patience = func() time.Duration {
	if set, err := time.ParseDuration(os.Getenv("MUSTER_TEST_PATIENCE")); err == nil {
		return set
	}
	return 4 * time.Minute
}()

// Until waits for check to return "". What it returns otherwise says how things stand.
func Until(t T, what string, check func() string) {
	t.Helper()
	deadline := time.After(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(pause*5/4, 250*time.Millisecond) {
		state := check()
		if state == "" {
			return
		}
		select {
		case <-time.After(pause):
		case <-deadline:
			t.Fatalf("waited %s for %s; last saw: %s", Patience, what, state)
		}
	}
}

// UntilEqual waits for get to return want.
func UntilEqual(t T, what, want string, get func() string) {
	t.Helper()
	Until(t, fmt.Sprintf("%s to be %q", what, want), func() string {
		if got := get(); got != want {
			return fmt.Sprintf("%q", got)
		}
		return ""
	})
}

// Muster is one installation, in a folder of its own.
type Muster struct {
	t    T
	Home string
	// AWSEnv is what `muster env` printed at the last Up.
	AWSEnv map[string]string
	// Release, unless it is zero, is run in place of the binary under test.
	Release Release
	// site is nil on the local provider.
	site site
}

// New returns an installation that is not started, with a muster.yaml unless
// that is empty. It is purged when the test ends.
func New(t T, yaml string) *Muster {
	t.Helper()
	dir, err := os.MkdirTemp("", "muster-test-")
	if err == nil && yaml != "" {
		err = os.WriteFile(filepath.Join(dir, "muster.yaml"), []byte(yaml), 0o600)
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
	m := &Muster{t: t, Home: dir, site: newSite(t)}
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := os.ReadFile(statedir.Dir(dir).LogPath())
			t.Logf("the end of the server's log:\n%s", log[max(0, len(log)-8000):])
		}
		if result := m.Try("", "down", "--purge"); result.Code != 0 {
			t.Fatalf("muster down --purge: %s", result.Stderr)
		}
		_ = os.RemoveAll(dir)
	})
	return m
}

// Start returns an installation that is up, with no egress.
func Start(t T, yaml string) *Muster {
	t.Helper()
	m := New(t, yaml)
	m.Up("--egress", "none", "--listen", "127.0.0.1:0")
	return m
}

// Up starts the server.
func (m *Muster) Up(flags ...string) {
	m.t.Helper()
	if m.site != nil {
		m.site.configure(m)
	}
	m.Run(append([]string{"up"}, flags...)...)
	m.AWSEnv = map[string]string{}
	for line := range strings.SplitSeq(m.Run("env"), "\n") {
		name, value, _ := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		m.AWSEnv[name] = value
	}
}

// ServerPID returns the id of the server's process, or 0.
func (m *Muster) ServerPID() int {
	m.t.Helper()
	pid, err := statedir.Dir(m.Home).ServerPID()
	if err != nil {
		m.t.Fatalf("%v", err)
	}
	return pid
}

// Kill ends the server with SIGKILL.
func (m *Muster) Kill() {
	m.t.Helper()
	pid := m.ServerPID()
	if pid == 0 || syscall.Kill(pid, syscall.SIGKILL) != nil {
		m.t.Fatalf("there is no server to kill")
	}
	UntilEqual(m.t, "the server's process id", "0", func() string { return fmt.Sprint(m.ServerPID()) })
}

// Result is how a command ended. Its output has the outer white space trimmed.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Command returns a program that sees this installation, and none of the user's AWS settings.
func (m *Muster) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.WaitDelay = time.Second
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "AWS_") && !strings.Contains(strings.ToLower(variable), "_proxy=") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(cmd.Env, "MUSTER_HOME="+m.Home, "AWS_EC2_METADATA_DISABLED=true", "AWS_PAGER=",
		"AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null")
	if m.Release.Cache != "" {
		cmd.Env = append(cmd.Env, "MUSTER_CACHE="+m.Release.Cache)
	}
	for name, value := range m.AWSEnv {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// TryProgram runs any program with Command, and returns however it ended.
func (m *Muster) TryProgram(stdin, name string, args ...string) Result {
	m.t.Helper()
	// Not the test's context, which has ended by the time of its clean-up.
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := m.Command(ctx, name, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		m.t.Fatalf("%s %q: %v\n%s%s", name, args, err, &stdout, &stderr)
	}
	return Result{strings.TrimSpace(stdout.String()), strings.TrimSpace(stderr.String()), cmd.ProcessState.ExitCode()}
}

// Try runs muster, and returns however it ended.
func (m *Muster) Try(stdin string, args ...string) Result {
	m.t.Helper()
	return m.TryProgram(stdin, cmp.Or(m.Release.Binary, Binary()), args...)
}

func (m *Muster) must(result Result, args []string) string {
	m.t.Helper()
	if result.Code != 0 {
		m.t.Fatalf("%q exited with %d:\n%s\n%s", args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Run runs muster, which must succeed, and returns its output.
func (m *Muster) Run(args ...string) string {
	m.t.Helper()
	return m.must(m.Try("", args...), args)
}

// JSON runs muster with --json and decodes its output.
func (m *Muster) JSON(into any, args ...string) {
	m.t.Helper()
	if err := json.Unmarshal([]byte(m.Run(append(args, "--json")...)), into); err != nil {
		m.t.Fatalf("muster %q: %v", args, err)
	}
}

// AWS runs the AWS CLI, which must succeed, and returns its output as text.
func (m *Muster) AWS(args ...string) string {
	m.t.Helper()
	return m.must(m.TryProgram("", "aws", append(args, "--output", "text")...), args)
}

// DeleteAtOnce moves a folder away before it deletes it, as the server would write there again sooner than a slow disk can delete.
func (m *Muster) DeleteAtOnce(dir string) {
	m.t.Helper()
	m.Check(os.Rename(dir, dir+"-deleted"))
	m.Check(os.RemoveAll(dir + "-deleted"))
}

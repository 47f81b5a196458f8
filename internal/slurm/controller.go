package slurm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Runner runs a program as root on a controller's instance.
type Runner interface {
	Run(ctx context.Context, args []string, stdout, stderr io.Writer) (exitCode int, err error)
}

// Machine is an instance that can also be set up.
type Machine interface {
	Runner
	Write(ctx context.Context, files ...link.File) error
	Keep(ctx context.Context, daemon link.Daemon) error
	Do(ctx context.Context, request link.Request, output io.Writer) error
}

// Client runs Slurm's commands on a controller's instance, for the server or for the instance's own agent.
type Client struct{ runner Runner }

// Controller drives the slurmctld of one instance. Apply and Try are for one
// goroutine at a time; the other methods are for any.
type Controller struct {
	Client
	machine Machine
	reader  Reader
	// applied is the digest of the configuration that slurmctld is known to run.
	applied string
	notices []Notice
}

// NewController returns a Controller, whether or not slurmctld has been started. Unlike that of Readers, it shares no reads.
func NewController(machine Machine) *Controller { return new(Readers).Controller("", machine) }

const (
	commandTimeout = 20 * time.Second
	startTimeout   = 60 * time.Second

	// maxOutputBytes is several times what the largest cluster's nodes or jobs take.
	maxOutputBytes = 64 << 20

	// appliedPath holds Controller.applied for the next server, which then
	// knows whether the last one died before slurmctld had read the files.
	appliedPath = configDir + "/applied"
	// applying is in that file from the first change until slurmctld has read them all.
	applying = "applying"
)

// Apply makes slurmctld run the configuration, starting it if need be, with
// slurmdbd and slurmrestd as it says. It does nothing if they run that already.
// Running jobs are kept, unless a node of theirs is dropped, and so is what administrators have changed.
func (c *Controller) Apply(ctx context.Context, config Config, key []byte) error {
	inputs := slices.Concat(config.keyFiles(configDir, key), config.files(configDir, nil), []link.File{config.accountingFile(configDir, nil)})
	if config.Host.Accounting {
		inputs = append(inputs, administratorDigest)
	}
	digest := digestOf(inputs)
	if c.applied == digest {
		return nil
	}
	defer c.lockFiles()()
	marker, err := c.read(ctx, appliedPath)
	if err != nil {
		return err
	}
	if string(marker) != digest {
		c.applied = ""
		if err := c.load(ctx, config, key, digest, len(marker) > 0); err != nil {
			return err
		}
	}
	c.applied = digest
	return nil
}

// load may be cut short at any step, and is then done again from the first.
func (c *Controller) load(ctx context.Context, config Config, key []byte, digest string, startedBefore bool) (err error) {
	keys := config.keyFiles(configDir, key)
	files, joining := keys, false
	if config.Host.Accounting {
		if err := c.write(ctx, markerFile(applying)); err != nil {
			return err
		}
		joined, err := c.startAccounting(ctx, config, keys)
		if err != nil {
			return err
		}
		joining = !joined
	} else { // also on a new instance, as the state outlives the old
		files = slices.Concat([]link.File{{Path: joinedPath, Absent: true}}, files)
	}
	if joining { // slurmctld dies if the id that it gave itself is not the database's
		files = slices.Concat(files, []link.File{{Path: StateDir + "/clustername", Absent: true}})
	}

	next, err := c.planLoad(ctx, &config, startedBefore)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, 2*startTimeout)
	defer cancel()
	files = slices.Concat([]link.File{markerFile(applying)}, files, next.config().files(configDir, nil))
	if err := c.reload(ctx, next, files, startedBefore); err != nil {
		return err
	}
	if !next.running && len(next.Retired.Nodes) > 0 { // only now can it be told which of them jobs are on
		if err := c.reconfigure(ctx); err != nil {
			return err
		}
	}
	if err := c.settleServices(ctx, config, startedBefore); err != nil {
		return err
	}
	if config.Host.Accounting { // Only now, as an earlier release ran slurmrestd as that user.
		c.keepAdministrator(ctx)
	}
	if joining {
		return c.machine.Write(ctx, link.File{Path: joinedPath, Mode: 0o600}, markerFile(digest))
	}
	return c.machine.Write(ctx, markerFile(digest))
}

// settleServices does what must wait until slurmctld runs the configuration.
func (c *Controller) settleServices(ctx context.Context, config Config, startedBefore bool) (err error) {
	switch {
	case config.Host.REST:
		err = c.startREST(ctx, config)
	case startedBefore:
		err = c.stop(ctx, restDaemon)
	}
	if startedBefore && !config.Host.Accounting {
		err = errors.Join(err, c.stopAccounting(ctx))
	}
	return err
}

// keepWith keeps a daemon that reads its files only as it starts, and so is
// started anew when they, or the other things given, have changed.
func (c *Controller) keepWith(ctx context.Context, daemon link.Daemon, files []link.File, others ...any) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	marker := link.File{Path: appliedPath + "." + daemon.Name, Mode: 0o600, Content: fmt.Append([]byte(digestOf(files)), others...)}
	last, err := c.read(ctx, marker.Path)
	if err != nil {
		return err
	}
	if !bytes.Equal(last, marker.Content) {
		if err := c.stop(ctx, daemon); err != nil {
			return err
		}
		if err := c.machine.Write(ctx, append(files, marker)...); err != nil {
			return err
		}
	}
	return c.machine.Keep(ctx, daemon)
}

// read returns a file of the controller's. One that is missing counts as empty.
func (c *Controller) read(ctx context.Context, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	content := link.Output{Limit: maxOutputBytes}
	err := c.machine.Do(ctx, link.Request{Read: path}, &content)
	return content.Bytes(), cmp.Or(err, content.Err())
}

func (c *Controller) write(ctx context.Context, files ...link.File) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return c.machine.Write(ctx, files...)
}

func (c *Controller) stop(ctx context.Context, daemon link.Daemon) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return c.machine.Do(ctx, link.Request{Stop: daemon.Name}, io.Discard)
}

// awaitAnswer returns what slurmctld first answers to a command.
func (c *Controller) awaitAnswer(ctx context.Context, command string) ([]byte, error) {
	// A client sleeps for seconds between tries, so none starts before the port is open.
	// Nothing may reconfigure it before the agent has held the jobs of lost reservations.
	ready := portIsOpen(ControllerPort) + " && [ ! -e " + path.Join(StateDir, holdsDueFile) + " ]"
	return c.awaitOutput(ctx, controllerDaemon, ready+" && exec "+command)
}

func portIsOpen(port int) string { return fmt.Sprintf(": </dev/tcp/127.0.0.1/%d", port) }

// await returns when a script that asks a daemon succeeds, or with the daemon's last words.
func (c *Controller) await(ctx context.Context, daemon link.Daemon, script string) error {
	_, err := c.awaitOutput(ctx, daemon, script)
	return err
}

// awaitPace grows slowly, as a daemon usually answers within milliseconds and a user waits for it.
var awaitPace = retry.Backoff{First: 3 * time.Millisecond, Longest: time.Second, Factor: 1.25}

func (c *Controller) awaitOutput(ctx context.Context, daemon link.Daemon, script string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*startTimeout)
	defer cancel()
	var out []byte
	err := awaitPace.Do(ctx, func() (err error) {
		out, err = c.run(ctx, "bash", "-c", script)
		return err
	})
	switch {
	case err == nil:
		return out, nil
	case errors.Is(ctx.Err(), context.Canceled):
		// That is how the death of the instance arrives. To wait for its log would hold up its successor.
		return nil, fmt.Errorf("wait for %s: %w", daemon.Name, context.Cause(ctx))
	default:
		log, _ := c.run(context.WithoutCancel(ctx), "tail", "-n", "20", daemon.LogPath())
		lastErrors := strings.Join(complaints(string(log)), "; ")
		return nil, fmt.Errorf("%s does not answer (%w); its last errors: %s", daemon.Name, context.Cause(ctx), lastErrors)
	}
}

// script runs a script that ends at its first failure. It has no time limit but the context's.
func (c *Controller) script(ctx context.Context, text string) error {
	return c.scriptTo(ctx, io.Discard, text)
}

func (c *Controller) scriptTo(ctx context.Context, stdout io.Writer, text string) error {
	var stderr link.Tail
	code, err := c.machine.Run(ctx, scriptArgs(text), stdout, &stderr)
	return scriptError(code, err, stderr.String())
}

func scriptArgs(text string) []string { return []string{"bash", "-e", "-o", "pipefail", "-c", text} }

func scriptError(code int, err error, stderr string) error {
	if err == nil && code != 0 {
		return fmt.Errorf("a script on the controller exited with %d: %s", code, strings.TrimSpace(stderr[max(0, len(stderr)-500):]))
	}
	return err
}

func (c *Client) run(ctx context.Context, args ...string) ([]byte, error) {
	return output(ctx, c.runner, args...)
}

func output(ctx context.Context, runner Runner, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	stdout, stderr := link.Output{Limit: maxOutputBytes}, link.Tail{}
	code, err := runner.Run(ctx, args, &stdout, &stderr)
	if err = cmp.Or(err, stdout.Err()); err != nil {
		return nil, fmt.Errorf("run %s: %w", args[0], err)
	}
	if code != 0 {
		return nil, fmt.Errorf("%s exited with %d: %s", args[0], code, strings.TrimSpace(stderr.String()))
	}
	return stdout.Bytes(), nil
}

func markerFile(digest string) link.File {
	return link.File{Path: appliedPath, Mode: 0o644, Content: []byte(digest)}
}

func digestOf(files []link.File) string {
	hash := sha256.New()
	for _, f := range files {
		_, _ = fmt.Fprintf(hash, "%s %d\n%s", f.Path, len(f.Content), f.Content) // a hash never fails
	}
	return hex.EncodeToString(hash.Sum(nil))
}

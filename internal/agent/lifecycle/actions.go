package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/lib/s3url"
	"github.com/muster-hpc/muster/internal/lib/text"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/script"
	"github.com/muster-hpc/muster/internal/protocol/stockscripts"
)

const (
	actionLogs  = "/var/log/amazon/pcs/lifecycle/actions"
	scriptCache = "/var/lib/muster/scripts"
)

// Action is a script that is due, after its download.
type Action struct {
	link.Script
	stage link.Stage
	// path is where the script is kept, through reboots.
	path string
	// failure is why it cannot run.
	failure error
	notices []string
}

func (r *Runner) newAction(stage link.Stage, s link.Script) *Action {
	return &Action{Script: s, stage: stage, path: r.onDisk(filepath.Join(scriptCache, string(stage), s.Name))}
}

func (a *Action) step() Step {
	return Step{
		Stage: a.stage, Name: a.Name, Source: a.Location, Args: append([]string{a.path}, a.Arguments...),
		LogPath: filepath.Join(actionLogs, string(a.stage), a.Name+".log"),
	}
}

// Failure is a step's failure that ends the boot.
type Failure struct {
	Stage link.Stage
	Name  string
	Err   error
}

func (f *Failure) Error() string {
	return fmt.Sprintf("the %s script %q %v", f.Stage, f.Name, f.Err)
}

// Download gets the scripts that this boot runs, all at once, and returns those of each stage.
func (r *Runner) Download(ctx context.Context) (bootstrapped, ready []*Action) {
	bootstrapped = r.due(link.StageBootstrapped, r.Boot.Node.Lifecycle.Bootstrapped)
	ready = r.due(link.StageReady, r.Boot.Node.Lifecycle.Ready)
	var downloads sync.WaitGroup
	for _, action := range slices.Concat(bootstrapped, ready) {
		if !r.isCached(action) {
			downloads.Go(func() { r.download(ctx, action) })
		}
	}
	downloads.Wait()
	return bootstrapped, ready
}

// due returns those of a stage's scripts that this boot runs.
func (r *Runner) due(stage link.Stage, scripts []link.Script) (actions []*Action) {
	for _, s := range scripts {
		if r.FirstBoot || s.Execution == link.EveryBoot {
			actions = append(actions, r.newAction(stage, s))
		}
	}
	return actions
}

// isCached reports whether the copy from an earlier boot is to be run.
func (r *Runner) isCached(a *Action) bool {
	if r.FirstBoot || r.Boot.Node.Lifecycle.Caching == link.RefreshOnReboot {
		return false
	}
	_, err := os.Stat(a.path)
	return err == nil
}

// download saves a script at its path, or sets its failure. It may run beside other downloads, so its notices wait in the Action.
func (r *Runner) download(ctx context.Context, a *Action) {
	saved, err := r.fetch(ctx, a)
	if err == nil {
		err = a.check(saved)
	}
	if err != nil {
		a.failure = fmt.Errorf("cannot be used from %s: %w", a.Location, err)
		return
	}
	runnable, defects := script.Normalise(saved)
	if len(defects) > 0 {
		a.notices = append(a.notices,
			fmt.Sprintf("The script %q %s. Muster runs it as it was meant; AWS may not run it.", a.Name, strings.Join(defects, " and ")))
	}
	if err := writeProgram(a.path, runnable); err != nil {
		a.failure = fmt.Errorf("cannot be saved on the node: %w", err)
	}
}

// check says why what was downloaded is not the script that was meant.
func (a *Action) check(saved []byte) error {
	object, inBucket := s3url.Parse(a.Location)
	if a.Content == nil && a.Checksum != "" && inBucket && stockscripts.IsBucket(object.Bucket) {
		a.notices = append(a.notices,
			fmt.Sprintf("The script %q: Its checksum has no effect: Muster runs its own version of AWS's script.", a.Name))
		return nil
	}
	// This comes before the checksum, as it explains a wrong one.
	content := text.Decode(saved)
	if strings.HasPrefix(http.DetectContentType(content), "text/html") || bytes.HasPrefix(content, []byte("<?xml")) {
		return errors.New("it is an HTML or XML page, not a script; give the address of the raw file, which must need no sign-in")
	}
	if a.Content != nil || a.Checksum == "" {
		return nil // A rehearsal's draft is meant to differ from the stored script.
	}
	if sum := sha256.Sum256(saved); !strings.EqualFold(a.Checksum, hex.EncodeToString(sum[:])) {
		return fmt.Errorf("its checksum is %x, not the expected %s; update the checksum, or put back the script that it is for", sum, a.Checksum)
	}
	return nil
}

func writeProgram(path string, content []byte) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.RemoveAll(path)); err != nil {
		return err
	}
	// A child forked meanwhile would hold the file open, and it could not be executed.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, content, 0o700)
}

// RunStage runs a stage's scripts in order. It returns a *Failure if one of them ends the boot.
func (r *Runner) RunStage(ctx context.Context, actions []*Action) error {
	for i, action := range actions {
		err := r.runAction(ctx, action, deadline{})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil {
			continue
		}
		failure := &Failure{action.stage, action.Name, err}
		policy := cmp.Or(action.OnError, link.Terminate)
		if policy == link.Terminate {
			return failure
		}
		r.Notice("A node booted on, as onError is %s, though %v.", policy, failure)
		if policy == link.StopSequence {
			for _, skipped := range actions[i+1:] {
				r.record(skipped.step(), link.Entry{Kind: link.EntryEnd, Text: fmt.Sprintf("%q stopped the sequence", action.Name)})
			}
			return nil
		}
	}
	return nil
}

// CheckDownloads fails now if a stage is certain to end the boot for want of a script,
// so that no job starts on a node that is about to go.
func (r *Runner) CheckDownloads(ctx context.Context, actions []*Action) error {
	for _, action := range actions {
		if action.OnError == link.StopSequence {
			return nil // Whether the rest will run cannot be known yet.
		}
		if action.failure != nil && action.OnError != link.Continue {
			return r.RunStage(ctx, []*Action{action})
		}
	}
	return nil
}

func (r *Runner) runAction(ctx context.Context, action *Action, limit deadline, env ...string) error {
	// Only root may enter the folder of logs. It may exist, and Run reports any other trouble.
	_ = os.MkdirAll(r.onDisk(filepath.Dir(actionLogs)), 0o755)
	_ = os.Mkdir(r.onDisk(actionLogs), 0o700)
	for _, told := range action.notices {
		r.Notice("%s", told)
	}
	step := action.step()
	if action.failure != nil {
		r.record(step, link.Entry{Kind: link.EntryEnd, Text: "it " + action.failure.Error()})
		return action.failure
	}
	step.deadline, step.Env = limit, append(r.environment(), env...)
	return r.Run(ctx, step)
}

func (r *Runner) environment() []string {
	first := "0"
	if r.FirstBoot {
		first = "1"
	}
	return []string{
		"PCS_CLUSTER_ID=" + r.Boot.ClusterID, "PCS_CLUSTER_NAME=" + r.Boot.ClusterName,
		"PCS_COMPUTE_NODE_GROUP_ID=" + r.Boot.Node.GroupID, "PCS_COMPUTE_NODE_GROUP_NAME=" + r.Boot.Node.GroupName,
		"PCS_NODE_ID=" + r.Boot.Hostname, "PCS_IS_FIRST_BOOT=" + first,
	}
}

// RunShutdown downloads and runs a shutdown script. One deadline covers both.
func (r *Runner) RunShutdown(ctx context.Context, shutdown link.Shutdown) {
	started := time.Now()
	action := r.newAction(link.StageShutdown, link.Script{Name: "on-shutdown", Location: shutdown.Location})
	downloading, cancel := context.WithTimeout(ctx, shutdown.Timeout)
	defer cancel()
	r.download(downloading, action)
	left := deadline{shutdown.Timeout - time.Since(started).Truncate(time.Second), "muster:shutdown-timeout"}
	// The boot log has the outcome, and the instance ends whatever it is.
	_ = r.runAction(ctx, action, left, "MUSTER_SHUTDOWN_REASON="+shutdown.Reason)
}

package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/script"
)

const (
	actionLogs  = "/var/log/amazon/pcs/lifecycle/actions"
	scriptCache = "/var/lib/muster/scripts"
)

// Action is a script that is due, after its download.
type Action struct {
	link.Script
	stage link.Stage
	// failure is why it cannot run.
	failure error
	notices []string
}

func (a *Action) path() string { return filepath.Join(scriptCache, string(a.stage), a.Name) }

func (a *Action) step() Step {
	return Step{
		Stage: a.stage, Name: a.Name, Source: a.Location, Args: append([]string{a.path()}, a.Arguments...),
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
	lifecycle := r.Boot.Node.Lifecycle
	var downloads sync.WaitGroup
	due := func(stage link.Stage, scripts []link.Script) (actions []*Action) {
		for _, s := range scripts {
			if !r.FirstBoot && s.Execution != link.EveryBoot {
				continue
			}
			action := &Action{Script: s, stage: stage}
			if _, err := os.Stat(action.path()); err != nil || r.FirstBoot || lifecycle.Caching == link.RefreshOnReboot {
				downloads.Go(func() { r.download(ctx, action) })
			}
			actions = append(actions, action)
		}
		return actions
	}
	bootstrapped, ready = due(link.StageBootstrapped, lifecycle.Bootstrapped), due(link.StageReady, lifecycle.Ready)
	downloads.Wait()
	return bootstrapped, ready
}

func (r *Runner) download(ctx context.Context, a *Action) {
	fetcher := Fetcher{
		Endpoint: r.Boot.Endpoint, Region: r.Boot.Region, Settings: r.Boot.Node.Scripts,
		Key:    aws.Credentials{AccessKeyID: r.Boot.RoleKeyID, SecretAccessKey: r.Boot.RoleSecret},
		Pauses: []time.Duration{time.Second, 4 * time.Second},
		Retrying: func(err error) {
			r.record(a.step(), link.Entry{Kind: link.EntryInfo, Text: "trying the download again, as " + err.Error()})
		},
	}
	text, notice, err := fetcher.Fetch(ctx, a.Script)
	if err != nil {
		a.failure = fmt.Errorf("cannot be used from %s: %w", a.Location, err)
		return
	}
	if notice != "" {
		a.notices = append(a.notices, fmt.Sprintf("The script %q: %s", a.Name, notice))
	}
	text, defects := script.Normalise(text)
	if len(defects) > 0 {
		a.notices = append(a.notices, fmt.Sprintf("The script %q %s. Muster runs it as it was meant; AWS may not run it.", a.Name, strings.Join(defects, " and ")))
	}
	if err := writeProgram(a.path(), text); err != nil {
		a.failure = fmt.Errorf("cannot be saved on the node: %w", err)
	}
}

func writeProgram(path string, text []byte) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.RemoveAll(path)); err != nil {
		return err
	}
	// A child forked meanwhile would hold the file open, and it could not be executed.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, text, 0o700)
}

// RunStage runs a stage's scripts in order. It returns a *Failure if one of them ends the boot.
func (r *Runner) RunStage(ctx context.Context, actions []*Action) error {
	for i, action := range actions {
		err := r.runAction(ctx, action, deadline{})
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err == nil {
			continue
		}
		failure, policy := &Failure{action.stage, action.Name, err}, cmp.Or(action.OnError, link.Terminate)
		if policy == link.Terminate {
			return failure
		}
		r.Notice("A node booted on, as onError is %s, though %v.", policy, failure)
		if policy == link.StopSequence {
			for _, skipped := range actions[i+1:] {
				r.record(skipped.step(), link.Entry{Kind: link.EntryEnd, Text: fmt.Sprintf("%q stopped the sequence", action.Name)})
			}
			break
		}
	}
	return nil
}

// Foresee fails now if a stage is certain to end the boot for want of a script,
// so that no job starts on a node that is about to go.
func (r *Runner) Foresee(ctx context.Context, actions []*Action) error {
	for _, action := range actions {
		if action.OnError == link.StopSequence {
			break
		}
		if action.failure != nil && action.OnError != link.Continue {
			return r.RunStage(ctx, []*Action{action})
		}
	}
	return nil
}

func (r *Runner) runAction(ctx context.Context, action *Action, limit deadline, env ...string) error {
	if err := os.MkdirAll(filepath.Dir(actionLogs), 0o755); err == nil {
		_ = os.Mkdir(actionLogs, 0o700) // it may exist, and Run reports any other trouble
	}
	for _, text := range action.notices {
		r.Notice("%s", text)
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
	action := &Action{Script: link.Script{Name: "on-shutdown", Location: shutdown.Location}, stage: link.StageShutdown}
	downloading, cancel := context.WithTimeout(ctx, shutdown.Timeout)
	defer cancel()
	r.download(downloading, action)
	left := deadline{shutdown.Timeout - time.Since(started).Truncate(time.Second), "muster:shutdown-timeout"}
	_ = r.runAction(ctx, action, left, "MUSTER_SHUTDOWN_REASON="+shutdown.Reason) // the journal has the outcome, and the instance ends anyway
}

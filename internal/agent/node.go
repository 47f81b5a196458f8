package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/bootlog"
	"github.com/muster-hpc/muster/internal/agent/cloudinit"
	"github.com/muster-hpc/muster/internal/agent/lifecycle"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

const (
	// bootLogPath outlasts a reboot, as the server reads on from an offset in it.
	bootLogPath = "/var/lib/muster/journal"
	// bootedPath exists once the instance has begun a boot.
	bootedPath = "/var/lib/muster/booted"

	// These two are where users look on AWS.
	bootstrapLog = "/var/log/amazon/pcs/bootstrap.log"
	userDataLog  = "/var/log/cloud-init-output.log"
)

// node takes an instance of a node group through one boot, and then through its shutdown.
// It tells the server how each went by the boot log alone.
type node struct {
	system  nodeSystem
	steps   *lifecycle.Runner
	bootLog *bootlog.Log

	// leaveCluster ends the boot and slurmd. bootOver is closed once the boot has ended, in whatever way.
	leaveCluster context.CancelFunc
	bootOver     chan struct{}
	shuttingDown sync.Once
}

// nodeSystem is the parts of a boot that need root, Slurm or the server. The agent is the real one.
type nodeSystem interface {
	// remountCommand returns the command that mounts what /etc/fstab lists, or nil if it lists nothing.
	remountCommand() []string
	sharedMounts() ([]link.SharedMount, error)
	openSSH(context.Context)
	makeHomes() error

	register(context.Context) (registration, error)
	configureSlurm(registration) (link.Daemon, error)
	// keepSlurm starts the daemon, which then runs until the context ends.
	keepSlurm(context.Context, link.Daemon) error
	awaitSlurmCommands(context.Context)
}

// openNode opens the node's logs, and gives steps its BootLog and FirstBoot.
func openNode(steps *lifecycle.Runner, system nodeSystem) (*node, error) {
	plain, err := lifecycle.OpenLog(filepath.Join(steps.Root, bootstrapLog))
	if err != nil {
		return nil, err
	}
	steps.BootLog, err = bootlog.Open(filepath.Join(steps.Root, bootLogPath), plain)
	if err != nil {
		return nil, err
	}
	steps.FirstBoot, err = markBooted(filepath.Join(steps.Root, bootedPath))
	if err != nil {
		return nil, err
	}
	return &node{system: system, steps: steps, bootLog: steps.BootLog, bootOver: make(chan struct{})}, nil
}

// markBooted reports true once in an instance's life.
func markBooted(path string) (isFirstBoot bool, err error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, file.Close()
}

// start boots the node in the background.
func (n *node) start(ctx context.Context) {
	ctx, n.leaveCluster = context.WithCancel(ctx)
	go func() {
		defer close(n.bootOver)
		n.boot(ctx)
	}()
}

// boot boots the node and records how that went. After a failure the agent
// lives on, so that the server gets the whole boot log before it ends the instance.
func (n *node) boot(ctx context.Context) {
	started := time.Now()
	if n.steps.FirstBoot {
		n.bootLog.Info("first boot")
	} else {
		n.bootLog.Info("reboot")
	}
	err := n.bootInOrder(ctx)
	if ctx.Err() != nil {
		return // A boot that a shutdown or a reboot cut short has not failed.
	}
	outcome := n.outcome(err)
	outcome.Notices = n.steps.Notices()
	outcome.Seconds = time.Since(started).Seconds()
	n.bootLog.Add(outcome)
}

// outcome returns the entry that ends a boot.
func (n *node) outcome(bootErr error) link.Entry {
	if bootErr != nil {
		failed := link.Entry{Kind: link.EntryFailed, Text: bootErr.Error()}
		if script, ok := errors.AsType[*lifecycle.Failure](bootErr); ok {
			failed.Stage, failed.Name = script.Stage, script.Name
		}
		return failed
	}
	shared, err := n.system.sharedMounts()
	if err != nil {
		n.steps.Notice("The login node may lack this group's shared mounts, as they cannot be listed: %v.", err)
	}
	return link.Entry{Kind: link.EntryBooted, Mounts: shared}
}

// bootInOrder runs the steps of a boot in the order that PCS has.
func (n *node) bootInOrder(ctx context.Context) error {
	userData := n.unpackUserData()
	n.runUserData(ctx, userData.Early)
	// SSH opens early, for those who debug a boot that way.
	n.system.openSSH(ctx)

	registered, err := n.system.register(ctx)
	if err != nil {
		return fmt.Errorf("cannot register with the cluster: %w", err)
	}
	n.runUserData(ctx, userData.Late)

	bootstrapped, ready := n.steps.Download(ctx)
	daemon, err := n.system.configureSlurm(registered)
	if err != nil {
		return fmt.Errorf("cannot configure Slurm: %w", err)
	}
	if err := n.steps.RunStage(ctx, bootstrapped); err != nil {
		return err
	}
	// Jobs can start as soon as slurmd does, so a failure that is certain must come before that.
	if err := n.steps.CheckDownloads(ctx, ready); err != nil {
		return err
	}
	// The steps may have mounted over /home.
	if err := n.system.makeHomes(); err != nil {
		n.steps.Notice("Not every user has a home: %v.", err)
	}

	if err := n.system.keepSlurm(ctx, daemon); err != nil {
		return err
	}
	if len(ready) == 0 {
		return nil
	}
	n.system.awaitSlurmCommands(ctx)
	return n.steps.RunStage(ctx, ready)
}

// unpackUserData returns the steps of user data, after one that brings back the mounts of /etc/fstab if there are any.
func (n *node) unpackUserData() cloudinit.Steps {
	boot := n.steps.Boot
	steps, err := cloudinit.Unpack(n.steps.Root, boot.Node.UserData, boot.InstanceID, n.steps.FirstBoot)
	if err != nil {
		n.steps.Notice("A node booted on, though not all of its user data could be used: %s.", strings.TrimSuffix(err.Error(), "."))
	}
	if remount := n.system.remountCommand(); remount != nil {
		steps.Early = slices.Insert(steps.Early, 0, cloudinit.Step{Name: "fstab", Args: remount})
	}
	return steps
}

func (n *node) runUserData(ctx context.Context, steps []cloudinit.Step) {
	for _, step := range steps {
		if ctx.Err() != nil {
			return
		}
		err := n.steps.Run(ctx, lifecycle.Step{Stage: link.StageUserData, Name: step.Name, Args: step.Args, Env: step.Env, LogPath: userDataLog})
		if err != nil {
			n.steps.Notice("A node booted on, as it would on AWS, though the user data step %q %v.", step.Name, err)
		}
	}
}

// shutDown runs the shutdown script in the background, and only once however often the server asks.
func (n *node) shutDown(ctx context.Context, shutdown link.Shutdown) {
	go n.shuttingDown.Do(func() {
		// slurmd goes first, or Slurm could take the node for up again and give it a job.
		n.leaveCluster()
		<-n.bootOver
		n.steps.RunShutdown(ctx, shutdown)
		n.bootLog.Add(link.Entry{Kind: link.EntryShutDown})
	})
}

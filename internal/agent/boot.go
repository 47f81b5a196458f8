package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/muster-hpc/muster/internal/agent/cloudinit"
	"github.com/muster-hpc/muster/internal/agent/lifecycle"
	"github.com/muster-hpc/muster/internal/agent/mounts"
	"github.com/muster-hpc/muster/internal/agent/users"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

const (
	journalPath  = "/var/lib/muster/journal"
	bootedPath   = "/var/lib/muster/booted"
	bootstrapLog = "/var/log/amazon/pcs/bootstrap.log"
	userDataLog  = "/var/log/cloud-init-output.log"
)

// isFirstBoot returns true once in an instance's life.
func isFirstBoot() (bool, error) {
	file, err := os.OpenFile(bootedPath, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, file.Close()
}

// bootNode boots a node and records how that went. After a failure the agent
// lives on, so that the server gets all the evidence before it ends the instance.
func (a *agent) bootNode(ctx context.Context) {
	started := time.Now()
	if a.steps.FirstBoot {
		a.journal.Info("first boot")
	} else {
		a.journal.Info("reboot")
	}
	err := a.bootInOrder(ctx)
	if ctx.Err() != nil {
		return
	}
	outcome := link.Entry{Kind: link.EntryBooted}
	if err == nil {
		if outcome.Mounts, err = mounts.Current(); err != nil {
			a.steps.Notice("The login node may lack this group's shared mounts, as they cannot be listed: %v.", err)
		}
	} else {
		outcome = link.Entry{Kind: link.EntryFailed, Text: err.Error()}
		if failure, ok := errors.AsType[*lifecycle.Failure](err); ok {
			outcome.Stage, outcome.Name = failure.Stage, failure.Name
		}
	}
	outcome.Notices, outcome.Seconds = a.steps.Notices(), time.Since(started).Seconds()
	a.journal.Add(outcome)
}

// bootInOrder has PCS's order.
func (a *agent) bootInOrder(ctx context.Context) error {
	userData, err := cloudinit.Unpack(a.boot.Node.UserData, a.boot.InstanceID, a.steps.FirstBoot)
	if err != nil {
		a.steps.Notice("A node booted on, though not all of its user data could be used: %v.", err)
	}
	if remount := mounts.Remount(); remount != nil {
		userData.Early = append([]cloudinit.Step{{Name: "fstab", Args: remount}}, userData.Early...)
	}
	a.runUserData(ctx, userData.Early)
	a.openSSH(ctx) // early, for those who debug a boot that way

	node, err := a.register(ctx)
	if err != nil {
		return fmt.Errorf("cannot register with the cluster: %w", err)
	}
	a.runUserData(ctx, userData.Late)

	bootstrapped, ready := a.steps.Download(ctx)
	daemon, err := a.configureSlurm(node)
	if err != nil {
		return fmt.Errorf("cannot configure Slurm: %w", err)
	}
	if err := a.steps.RunStage(ctx, bootstrapped); err != nil {
		return err
	}
	if err := a.steps.Foresee(ctx, ready); err != nil {
		return err
	}

	// The steps may have mounted over /home.
	if err := users.MakeHomes(a.currentAccounts()); err != nil {
		a.steps.Notice("Not every user has a home: %v.", err)
	}
	if err := a.keepSlurm(ctx, daemon); err != nil || len(ready) == 0 {
		return err
	}
	awaitFiles(ctx, slurm.ClientPaths)
	return a.steps.RunStage(ctx, ready)
}

func (a *agent) runUserData(ctx context.Context, steps []cloudinit.Step) {
	for _, step := range steps {
		if ctx.Err() != nil {
			return
		}
		err := a.steps.Run(ctx, lifecycle.Step{Stage: link.StageUserData, Name: step.Name, Args: step.Args, Env: step.Env, LogPath: userDataLog})
		if err != nil {
			a.steps.Notice("A node booted on, as it would on AWS, though the user data step %q %v.", step.Name, err)
		}
	}
}

package agent

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/apiclient"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// registerTimeout is how long PCS's own agent tries before it shuts its instance down.
const registerTimeout = 10 * time.Minute

// registration is the part of RegisterComputeNodeGroupInstance's reply that a node needs.
type registration struct {
	NodeID       string `json:"nodeID"`
	SharedSecret string `json:"sharedSecret"`
	// NextSharedSecret is Muster's own, and is there only in the midst of a rotation.
	NextSharedSecret []byte `json:"nextSharedSecret"`
	Endpoints        []struct {
		Type    string `json:"type"`
		Address string `json:"privateIpAddress"`
	} `json:"endpoints"`
}

// configureSlurm gives the instance the cluster's key, and returns the daemon that will use it.
func (a *agent) configureSlurm(node registration) (link.Daemon, error) {
	key, err := base64.StdEncoding.DecodeString(node.SharedSecret)
	if err != nil {
		return link.Daemon{}, fmt.Errorf("decode the cluster's key: %w", err)
	}
	for _, endpoint := range node.Endpoints {
		if endpoint.Type != "SLURMCTLD" {
			continue
		}
		daemon := slurm.NodeDaemon(node.NodeID, endpoint.Address, a.boot.InstanceID, a.boot.Node.InstanceType)
		if a.boot.Role == link.Rehearsal {
			daemon = slurm.LoginDaemon(endpoint.Address)
		} else if daemon, err = a.bindToOwnCPUs(daemon); err != nil {
			return daemon, err
		}
		if node.NextSharedSecret != nil {
			if err := writeUnlessThere(slurm.JoiningKeyring(key, node.NextSharedSecret)); err != nil {
				return daemon, err
			}
		}
		return daemon, writeFile(slurm.KeyFile(key))
	}
	return link.Daemon{}, errors.New("the cluster has no SLURMCTLD endpoint")
}

// writeUnlessThere leaves alone a file that the server has written meanwhile, which is the newer.
func writeUnlessThere(file link.File) error {
	path := file.Path
	file.Path += ".joining"
	if err := writeFile(file); err != nil {
		return err
	}
	err := os.Link(file.Path, path)
	if errors.Is(err, os.ErrExist) {
		err = nil
	}
	return errors.Join(err, os.Remove(file.Path))
}

// A daemon that ends this often, each time sooner than startupTime, cannot start.
const (
	startupTries = 4
	startupTime  = 10 * time.Second
)

// keepSlurm fails the boot, with the daemon's own words, if it never gets going.
func (a *agent) keepSlurm(ctx context.Context, daemon link.Daemon) error {
	a.node.bootLog.Info("starting %s", daemon.Name)
	go boundLog(ctx, slurm.StepLogPath)
	checkVersion := sync.OnceFunc(func() { a.checkSlurmVersion(ctx) })
	time.AfterFunc(usualJoinTime, checkVersion)
	ends, hasStarted := 0, false
	return a.keep(ctx, daemon, func(code int, ran time.Duration) {
		ends++
		hasStarted = hasStarted || ran > startupTime
		if ends == startupTries && !hasStarted {
			// The first failure in the boot log is the one that counts, and a wrong version is the better explanation.
			checkVersion()
			a.recordFailedStart(daemon, code)
		}
	})
}

func (a *agent) recordFailedStart(daemon link.Daemon, code int) {
	const shownBytes = 2048
	log, _ := os.ReadFile(daemon.LogPath()) // Without it, the exit code must do.
	lastWords := string(log[max(0, len(log)-shownBytes):])
	why := fmt.Sprintf("%s exits with code %d as it starts; check what the image or the scripts change", daemon.Name, code)
	a.node.bootLog.Add(link.Entry{Kind: link.EntryOutput, Stage: link.StageDaemon, Name: daemon.Name, Text: lastWords})
	a.node.bootLog.Add(link.Entry{Kind: link.EntryFailed, Stage: link.StageDaemon, Name: daemon.Name, Text: why})
}

// usualJoinTime keeps a check that nearly always passes out of the way of a boot.
const usualJoinTime = 2 * time.Second

// checkSlurmVersion fails the boot of a node that has had no answer from the
// controller and never will. Its slurmd would keep asking for half an hour.
func (a *agent) checkSlurmVersion(ctx context.Context) {
	if _, err := os.Stat(slurm.ClientPaths[0]); err == nil {
		return
	}
	var output bytes.Buffer
	_, _ = a.Run(ctx, slurm.VersionCommand, &output, io.Discard) // with no output there is no verdict
	if err := slurm.ParseVersion(a.boot.RunningSlurm).CheckNode(output.String()); err != nil {
		a.node.bootLog.Add(link.Entry{
			Kind: link.EntryFailed, Stage: link.StageDaemon, Name: slurm.VersionCommand[0], Text: err.Error(), Lasting: true,
		})
	}
}

// register joins the cluster as PCS's own agent does. It waits for a server that is away, but not for one that refuses it.
func (a *agent) register(ctx context.Context) (registration, error) {
	ctx, cancel := context.WithTimeout(ctx, registerTimeout)
	defer cancel()
	client := a.client("pcs", "AWSParallelComputingService")
	request := struct {
		Cluster     string `json:"clusterIdentifier"`
		BootstrapID string `json:"bootstrapId"`
	}{a.boot.ClusterID, a.boot.InstanceID}

	var reply registration
	var err error
	reachServer.Until(ctx, func() bool {
		err = client.Call(ctx, "RegisterComputeNodeGroupInstance", request, &reply)
		return err == nil || apiclient.IsType(err, "AccessDeniedException")
	})
	return reply, err
}

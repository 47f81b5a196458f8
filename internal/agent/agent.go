package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"sync"

	"k8s.io/utils/cpuset"

	"github.com/muster-hpc/muster/internal/agent/amazon"
	"github.com/muster-hpc/muster/internal/agent/imds"
	"github.com/muster-hpc/muster/internal/agent/jobs"
	"github.com/muster-hpc/muster/internal/agent/lifecycle"
	"github.com/muster-hpc/muster/internal/agent/mounts"
	"github.com/muster-hpc/muster/internal/agent/names"
	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/agent/users"
	"github.com/muster-hpc/muster/internal/lib/reaper"
	"github.com/muster-hpc/muster/internal/protocol/apiclient"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// agent is the state of the one agent of an instance.
type agent struct {
	boot     link.Boot
	log      *slog.Logger
	children *reaper.Reaper
	// env is the environment of all that the agent starts, but for who the user is.
	env []string
	// pokes holds a request, not yet sent, that the server look at the cluster.
	pokes chan struct{}
	// kept maps each daemon's name to its *keptDaemon.
	kept sync.Map

	// recovery has work only on a controller.
	recovery *recovery
	// metadata is nil on a controller.
	metadata *imds.Service
	// node is nil on a controller and on the built-in login instance.
	node *node
	jobs *jobs.Keeper
	// cpus are those that the instance may run on. A controller does not look.
	cpus cpuset.CPUSet

	// accountsMu also guards SSH's files, and sshPort, which is nil unless the agent holds that port for sshd.
	accountsMu sync.Mutex
	accounts   link.Accounts
	sshPort    net.Listener
}

func newAgent() (*agent, error) {
	a := &agent{
		log:      slog.New(slog.NewTextHandler(os.Stderr, nil)),
		children: reaper.New(nil),
		pokes:    make(chan struct{}, 1),
	}
	a.recovery = newRecovery(a)
	bootFile, err := os.ReadFile(nodepath.BootFile)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(bootFile, &a.boot); err != nil {
		return nil, fmt.Errorf("read %s: %w", nodepath.BootFile, err)
	}
	a.accounts = latestAccounts(a.boot)
	a.env = append(amazon.Env(a.boot), "PATH="+searchPath)
	if err := os.Setenv("PATH", searchPath); err != nil {
		return nil, err
	}
	return a, os.WriteFile(pidPath, []byte(strconv.Itoa(os.Getpid())), 0o644)
}

// begin does what must be done before the server may run anything here, and leaves the rest to the background.
func (a *agent) begin(ctx context.Context) error {
	if err := closeToUsers(nodepath.Storage); err != nil {
		return err
	}
	if a.boot.ResolvesNames {
		if err := names.Start(ctx, a.askDirectory); err != nil {
			return err
		}
	}
	if err := users.Ensure(a.accounts); err != nil {
		return err
	}
	if err := a.startRole(ctx); err != nil {
		return err
	}
	go a.stayLinked(ctx)
	return nil
}

func (a *agent) startRole(ctx context.Context) error {
	switch a.boot.Role {
	case link.Controller:
		return a.startController(ctx)
	case link.Login:
		return a.startLogin(ctx)
	default:
		return a.startNode(ctx)
	}
}

// startLogin starts the built-in login instance, whose sackd the server starts.
func (a *agent) startLogin(ctx context.Context) error {
	if err := a.setUpForUsers(ctx); err != nil {
		return err
	}
	a.openSSH(ctx)
	return a.serveNodeHooks(ctx)
}

// startNode starts an instance of a node group, which then boots in the background.
func (a *agent) startNode(ctx context.Context) error {
	cgroups, err := a.prepareCgroups()
	if err != nil {
		return err
	}
	if err := a.prepareDisks(); err != nil {
		return err
	}
	if err := a.setUpForUsers(ctx); err != nil {
		return err
	}
	a.node, err = openNode(&lifecycle.Runner{Root: "/", Boot: a.boot, Env: a.rootEnv(), Children: a.children}, a)
	if err != nil {
		return err
	}
	a.jobs = jobs.New(jobs.Options{
		Node: a.boot.Hostname, Cores: a.boot.Node.Cores, MemoryMiB: a.boot.Node.MemoryMiB,
		Cgroups: cgroups, CgroupsV1: a.boot.CgroupsV1, Runner: a, Record: a.node.bootLog.Add,
	})
	if err := a.serveNodeHooks(ctx); err != nil {
		return err
	}
	if err := keepNodeHookExecutable(ctx); err != nil {
		notice.Tell("A node that starts while Slurm is reconfigured may be drained: %v.", err)
	}
	a.node.start(ctx)
	return nil
}

// setUpForUsers gives an instance what users' scripts expect of one on AWS: homes, Amazon Linux's commands, mount helpers and metadata.
func (a *agent) setUpForUsers(ctx context.Context) error {
	a.showOwnSize()
	if len(a.boot.SSHKey) > 0 {
		if err := users.PrepareClient(); err != nil {
			return err
		}
	}
	if err := users.MakeHomes(a.accounts); err != nil {
		a.log.Warn("cannot make a home", "error", err) // Jobs that need none can still run.
	}
	if err := amazon.Prepare(a.boot); err != nil {
		return err
	}
	if err := mounts.Install(); err != nil {
		return err
	}
	a.metadata = imds.New(withLatestTags(a.boot, tagsPath))
	return a.metadata.Start(ctx)
}

// makeHomes gives a home to each user who has none.
func (a *agent) makeHomes() error { return users.MakeHomes(a.currentAccounts()) }

func (a *agent) sharedMounts() ([]link.SharedMount, error) { return mounts.Current() }

func (a *agent) remountCommand() []string { return mounts.Remount() }

// poke asks the server to look at the cluster now.
func (a *agent) poke() { nudge(a.pokes) }

// nudge leaves a request for a worker, unless one is waiting already.
func nudge(requests chan<- struct{}) {
	select {
	case requests <- struct{}{}:
	default:
	}
}

func (a *agent) client(signingName, target string) apiclient.Client {
	access := apiclient.Access{
		Endpoint: a.boot.Endpoint, Region: a.boot.Region,
		AccessKeyID: a.boot.AccessKeyID, SecretAccessKey: a.boot.SecretAccessKey,
	}
	return apiclient.Client{Access: access, SigningName: signingName, Target: target}
}

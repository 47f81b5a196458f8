// Package agent is the first process of every instance. It boots its node,
// keeps daemons running, and does what the server asks over the link.
package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"

	"github.com/muster-hpc/muster/internal/agent/amazon"
	"github.com/muster-hpc/muster/internal/agent/cloudinit"
	"github.com/muster-hpc/muster/internal/agent/imds"
	"github.com/muster-hpc/muster/internal/agent/journal"
	"github.com/muster-hpc/muster/internal/agent/lifecycle"
	"github.com/muster-hpc/muster/internal/agent/mounts"
	"github.com/muster-hpc/muster/internal/agent/systemd"
	"github.com/muster-hpc/muster/internal/agent/users"
	"github.com/muster-hpc/muster/internal/agent/wipe"
	"github.com/muster-hpc/muster/internal/lib/reaper"
	"github.com/muster-hpc/muster/internal/protocol/apiclient"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// helpers are the short programs that an instance runs as `muster agent NAME ARGS...`.
var helpers = map[string]func(args []string) error{
	"reboot":       askForReboot,
	"mount":        mounts.Main,
	"shim":         amazon.Main,
	"cloud-config": cloudinit.Main,
	"systemd":      systemd.Main,
}

// Main runs `muster agent`, or one of the helpers.
func Main(args []string) error {
	if len(args) > 0 && helpers[args[0]] != nil {
		return helpers[args[0]](args[1:])
	}
	if len(args) > 0 && args[0] == nodepath.RelayArgument {
		return runRelayed(args[1:])
	}
	if len(args) > 0 || os.Getpid() != 1 && !systemd.Running() {
		return errors.New("the agent is the first process of an instance; Muster starts it itself")
	}
	if err := systemd.HandOver(nodepath.AgentCommand); err != nil {
		return err
	}
	if !systemd.Running() {
		if _, err := wipe.Mark(); err != nil {
			return err
		}
	}
	// There is an agent on every node, and each thread costs memory.
	runtime.GOMAXPROCS(1)
	// As PID 1, a Go program would die of a signal that root sent to everything.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGPIPE)
	endings := make(chan os.Signal, 1)
	signal.Notify(endings, syscall.SIGTERM, rebootSignal)

	a, err := newAgent()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	if err := a.begin(ctx); err != nil || a.awaitEnding(ctx, endings) != rebootSignal {
		return err
	}
	stop()
	return reboot()
}

type agent struct {
	boot     link.Boot
	log      *slog.Logger
	children *reaper.Reaper
	// env is the environment of all that the agent starts, but for who the user is.
	env []string
	// pokes holds a request, not yet sent, that the server look at the cluster.
	pokes chan struct{}
	kept  sync.Map // each daemon's name, to its current daemonRun

	// recovery has work only on a controller.
	recovery *recovery
	// metadata is nil on a controller.
	metadata *imds.Service

	// Only a node has these.
	journal *journal.Journal
	steps   *lifecycle.Runner
	// leaveCluster ends the boot and slurmd, and booted is closed once the boot is over.
	leaveCluster context.CancelFunc
	booted       chan struct{}
	shuttingDown sync.Once

	accountsMu sync.Mutex
	accounts   link.Accounts
}

func newAgent() (*agent, error) {
	a := &agent{
		log:      slog.New(slog.NewTextHandler(os.Stderr, nil)),
		children: reaper.New(nil),
		pokes:    make(chan struct{}, 1),
	}
	a.recovery = newRecovery(a)
	text, err := os.ReadFile(nodepath.BootFile)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &a.boot); err != nil {
		return nil, fmt.Errorf("read %s: %w", nodepath.BootFile, err)
	}
	a.accounts, a.env = latestAccounts(a.boot), append(amazon.Env(a.boot), "PATH="+searchPath)
	return a, errors.Join(os.Setenv("PATH", searchPath), os.WriteFile(pidPath, []byte(strconv.Itoa(os.Getpid())), 0o644))
}

// begin does what must be done before the server may run anything here, and leaves the rest to the background.
func (a *agent) begin(ctx context.Context) error {
	if err := errors.Join(a.standInForProvider(ctx), users.Ensure(a.accounts)); err != nil {
		return err
	}
	var err error
	switch a.boot.Role {
	case link.Controller:
		err = a.startController(ctx)
	case link.Login:
		err = a.furnish(ctx)
		a.openSSH(ctx)
	default:
		err = a.startNode(ctx)
	}
	go a.stayLinked(ctx)
	return err
}

// furnish makes an instance fit for users.
func (a *agent) furnish(ctx context.Context) error {
	if err := users.MakeHomes(a.accounts); err != nil {
		a.log.Warn("cannot make a home", "error", err) // jobs that need none can still run
	}
	a.metadata = imds.New(a.boot)
	return errors.Join(amazon.Prepare(a.boot), mounts.Install(), a.metadata.Start(ctx))
}

func (a *agent) startNode(ctx context.Context) error {
	if a.boot.Cgroups {
		if err := divideCgroup(); err != nil {
			return err
		}
	}
	if err := a.furnish(ctx); err != nil {
		return err
	}
	log, err := lifecycle.OpenLog(bootstrapLog)
	if err != nil {
		return err
	}
	if a.journal, err = journal.Open(journalPath, log); err != nil {
		return err
	}
	a.steps = &lifecycle.Runner{Boot: a.boot, Env: a.rootEnv(), Children: a.children, Journal: a.journal}
	if a.steps.FirstBoot, err = isFirstBoot(); err != nil {
		return err
	}
	ctx, a.leaveCluster = context.WithCancel(ctx)
	a.booted = make(chan struct{})
	go func() {
		defer close(a.booted)
		a.bootNode(ctx)
	}()
	return nil
}

// shutDown runs the shutdown script in the background, once. slurmd goes first,
// or Slurm could take the node for up again and give it a job.
func (a *agent) shutDown(ctx context.Context, shutdown link.Shutdown) {
	go a.shuttingDown.Do(func() {
		a.leaveCluster()
		<-a.booted
		a.steps.RunShutdown(ctx, shutdown)
		a.journal.Add(link.Entry{Kind: link.EntryShutDown})
	})
}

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

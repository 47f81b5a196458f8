// Package server puts Muster together and runs it. It holds wiring and no rules.
//
// Run (server.go) opens what must be closed again: the state folder's lock, the store, the ports
// and the providers. assemble (assemble.go) then makes the services in order, and each step
// registers its API and its background work. Last, serve runs all of that behind one HTTP handler
// (handler.go).
//
// Each provider is opened by a file of its own (local.go, kubernetes.go), which turns muster.yaml
// into the provider's options and returns a backend. A new provider needs such a file, an entry in
// openProviders, and its name and settings in package config.
package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/cloudformation/function"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/console"
	"github.com/muster-hpc/muster/internal/lib/mask"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/downtime"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/pcs/hostusers"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/backup"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/guard"
	"github.com/muster-hpc/muster/internal/server/inventory"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Options configures a server.
type Options struct {
	Paths   config.Paths
	Config  config.Config
	Version string
	// Background says that no terminal or service manager owns the server.
	Background bool
	// AcceptStore starts the server even on a store that is lost, or older than what is beside it.
	AcceptStore bool
	// Progress is told of the image's first build.
	Progress io.Writer
	Log      *slog.Logger
}

// server holds every part of a running server. The steps of Run and of assemble fill it in, from top to bottom.
type server struct {
	// holders is nil unless the disk is short of room.
	holders atomic.Pointer[diskHolders]
	Options
	dir statedir.Dir
	// problems and sensitive are ready before any step, so that each may use them.
	problems problem.Board
	// sensitive has the values that stacks have been given in secret. Views and logs mask them.
	sensitive mask.Set

	// Run opens these, and closes them at the end.
	claim    statedir.Claim
	guard    guard.Guard
	db       *store.DB
	listener net.Listener
	// settings is the address and the egress that this server has, which the next one keeps.
	settings statedir.Server
	// secure is the TLS port for other machines, or nil.
	secure         net.Listener
	secureEndpoint client.SecureEndpoint
	images         *image.Store
	backends       backends

	// assemble makes these.
	keys      *access.Keyring
	hostUsers *hostusers.Site
	types     *instancetype.Catalog
	agents    *link.Agents
	readers   slurm.Readers
	clusters  *cluster.Service
	fleet     *fleet.Manager
	downtime  *downtime.Service
	history   *history.Recorder
	objects   *s3.Store
	inventory *inventory.Inventory
	functions *function.Runner
	resources *resource.Registry
	stacks    *stack.Engine
	console   *console.Console

	// services are the APIs, by signing name.
	services map[string]wire.Service
	// background is the work that runs for as long as the server does.
	background []func(context.Context) error
}

// Run serves until the context ends, and leaves every instance running.
func Run(ctx context.Context, options Options) (err error) {
	s := &server{Options: options, dir: statedir.Dir(options.Paths.State), services: map[string]wire.Service{}}
	s.Log = s.sensitive.Logger(s.Log)
	notifyReady := takeNotifier()
	if err := s.dir.Create(); err != nil {
		return err
	}
	// The steps that may refuse to start come before openProviders, which changes the host.
	for _, open := range []func(context.Context) (io.Closer, error){s.lock, s.openStore, s.listen, s.listenTLS, s.openProviders} {
		opened, openErr := open(ctx)
		if openErr != nil {
			return openErr
		}
		defer func() {
			if closeErr := opened.Close(); !errors.Is(closeErr, net.ErrClosed) {
				err = errors.Join(err, closeErr)
			}
		}()
	}
	if err := s.guard.CheckInstances(ctx, s.db, s.backends.byName()); err != nil {
		return err
	}
	s.inBackground(s.settleStore)
	if err := s.assemble(ctx); err != nil {
		return err
	}
	return s.serve(ctx, notifyReady)
}

func (s *server) lock(context.Context) (_ io.Closer, err error) {
	s.claim, err = s.dir.Lock()
	return s.claim, err
}

func (s *server) openStore(ctx context.Context) (_ io.Closer, err error) {
	if err := backup.CheckWhole(s.dir); err != nil {
		return nil, err
	}
	s.guard = guard.Guard{StateDir: s.dir, Accept: s.AcceptStore, Restored: backup.WasRestored(s.dir)}
	if err := s.guard.CheckFolder(ctx); err != nil {
		return nil, err
	}
	s.db, err = store.Open(ctx, s.dir.StorePath())
	return s.db, err
}

// settleStore waits until the instances that an accepted store does not know have ended.
// From then on, the guard refuses a start beside such instances again.
func (s *server) settleStore(ctx context.Context) error {
	retry.Backoff{First: 5 * time.Second, Longest: 5 * time.Second}.Until(ctx, func() bool {
		settled, err := guard.Settle(ctx, s.db, s.backends.byName())
		if err != nil {
			s.Log.Debug("cannot tell whether the store knows every instance", "error", err)
		}
		return settled
	})
	return nil
}

// serve runs the background work and the ports until the context ends or one of them fails.
func (s *server) serve(ctx context.Context, notifyReady func() error) error {
	web := &http.Server{
		Handler: s.handler(), BaseContext: s.contextOf, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	}
	// The address is recorded first, as the announcement sends clients to read it.
	if err := s.dir.SetLastServer(s.settings); err != nil {
		return err
	}
	if err := s.claim.Announce(); err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(ctx)
	for _, work := range s.background {
		running.Go(func() error { return work(ctx) })
	}
	for _, listener := range s.listeners() {
		running.Go(func() error {
			if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
	}
	s.Log.Info("serving", "endpoint", s.endpoint(), "egress", s.settings.Egress,
		"slurm", s.backends.byDefault().host.Slurm.Version, "home", s.dir)
	if err := notifyReady(); err != nil {
		s.Log.Warn("cannot tell systemd that the server is ready", "error", err)
	}
	<-ctx.Done()
	// No request is waited for: a crash could cut any of them, and that is safe.
	closeErr := web.Close()
	return errors.Join(closeErr, running.Wait())
}

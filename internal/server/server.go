// Package server puts Muster's parts together and runs them.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/provider/local"
	"github.com/muster-hpc/muster/internal/server/backup"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/guard"
	"github.com/muster-hpc/muster/internal/server/inventory"
	"github.com/muster-hpc/muster/internal/server/statedir"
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

// server is the parts that have been opened so far.
type server struct {
	Options
	home     statedir.Dir
	claim    statedir.Claim
	settings statedir.Server
	db       *store.DB
	guard    guard.Guard
	listener net.Listener
	// secure is nil without TLS.
	secure         net.Listener
	secureEndpoint client.SecureEndpoint
	images         *image.Store
	inventory      *inventory.Inventory
	// backends has the default provider first.
	backends backends

	notifyReady func() error

	parts
}

// Run serves until the context ends, and leaves every instance running.
func Run(ctx context.Context, options Options) (err error) {
	s := &server{Options: options, home: statedir.Dir(options.Paths.Home), notifyReady: takeNotifier()}
	s.Log = s.sensitive.Logger(s.Log)
	if err := s.home.Create(); err != nil {
		return err
	}
	// The steps that may refuse to start come before those that change the host.
	for _, open := range []func(context.Context) (io.Closer, error){s.lock, s.openStore, s.listen, s.listenTLS, s.openProviders} {
		part, openErr := open(ctx)
		if openErr != nil {
			return openErr
		}
		defer func() {
			if closeErr := part.Close(); !errors.Is(closeErr, net.ErrClosed) {
				err = errors.Join(err, closeErr)
			}
		}()
	}
	if err := s.guard.CheckInstances(ctx, s.db, s.backends.byName()); err != nil {
		return err
	}
	s.background = append(s.background, s.settleStore)
	return s.serve(ctx)
}

func (s *server) lock(context.Context) (_ io.Closer, err error) {
	s.claim, err = s.home.Lock()
	return s.claim, err
}

func (s *server) openStore(ctx context.Context) (_ io.Closer, err error) {
	if err := backup.CheckWhole(s.home); err != nil {
		return nil, err
	}
	s.guard = guard.Guard{Home: s.home, Accept: s.AcceptStore, Restored: backup.WasRestored(s.home)}
	if err := s.guard.CheckFolder(ctx); err != nil {
		return nil, err
	}
	s.db, err = store.Open(ctx, s.home.StorePath())
	return s.db, err
}

// listen also settles the egress. What is not asked for stays as it last was,
// so that a restart neither moves the endpoint nor lets closed-in nodes out.
func (s *server) listen(context.Context) (io.Closer, error) {
	last, err := s.home.LastServer()
	if err != nil {
		return nil, err
	}
	s.listener, err = net.Listen("tcp", cmp.Or(s.Config.Listen, last.Listen, "127.0.0.1:7275"))
	if err != nil && s.Config.Listen == "" { // another installation has the port
		s.listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	s.settings = statedir.Server{Listen: s.listener.Addr().String(), Egress: cmp.Or(s.Config.Egress, last.Egress, string(local.EgressNAT))}
	return s.listener, nil
}

func (s *server) listeners() []net.Listener {
	all := []net.Listener{s.listener}
	if s.secure != nil {
		all = append(all, s.secure)
	}
	for _, b := range s.backends {
		if b.listener != nil {
			all = append(all, newFairListener(b.listener, connectionsPerAddress))
		}
	}
	return all
}

func (s *server) serve(ctx context.Context) error {
	router, err := s.assemble(ctx)
	if err != nil {
		return err
	}
	if err := s.home.SetLastServer(s.settings); err != nil {
		return err
	}
	if err := s.claim.Announce(); err != nil {
		return err
	}
	web := &http.Server{
		Handler: s.withConsole(router), BaseContext: s.contextOf, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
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
	s.Log.Info("serving", "endpoint", "http://"+s.settings.Listen, "egress", s.settings.Egress, "slurm", s.backends[0].host.Slurm.Version, "home", s.home)
	if err := s.notifyReady(); err != nil {
		s.Log.Warn("cannot tell systemd that the server is ready", "error", err)
	}
	<-ctx.Done()
	// No request is waited for: a crash could cut any of them, and that is safe.
	return errors.Join(web.Close(), running.Wait())
}

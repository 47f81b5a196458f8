package server

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/slurm"
)

// SupervisorCommand is the argument with which the binary runs the local provider's supervisor.
// It keeps the name by which users know that process.
const SupervisorCommand = "holder"

// routedNotice is for instances that are still under the supervisor of the last release, which routes through the host.
const routedNotice = "The running instances were started by an earlier Muster, whose egress nat makes this host a router. " +
	"When no job runs, end that with `muster down`, " +
	"`sysctl -w net.ipv4.ip_forward=0` (unless Docker or another program needs it) and `muster up`."

// openLocal opens the provider whose instances are containers on this machine.
func (s *server) openLocal(ctx context.Context) (b backend, err error) {
	stock, err := s.images.EnsureUsable(ctx, s.Progress)
	if err != nil {
		return b, err
	}
	addresses, err := s.Config.Range()
	if err != nil {
		return b, err
	}
	binary, err := os.Executable()
	if err != nil {
		return b, err
	}
	if err := s.images.AddInstallation(s.dir.StorePath()); err != nil {
		// It only keeps other installations' `muster image rm` off the images, and a full disk must not stop the start.
		s.Log.Warn("the image cache does not know of this installation", "error", err)
	}
	keeper := &imageKeeper{server: s, names: map[string]string{}}
	s.addChore(chore{failure: "cannot check the image cache", every: imageCheckInterval, turn: keeper.check})
	p, err := s.openOnHost(ctx, local.Options{
		Dir: s.dir.ProviderDir(), Binary: binary, SupervisorArgs: []string{SupervisorCommand},
		Egress: local.Egress(s.settings.Egress), Range: addresses, Overcommit: s.Config.Overcommit, Log: s.Log,
		Rootfs: keeper.rootfs,
	})
	if err != nil {
		return b, err
	}
	notices := p.Shortfalls()
	if p.RoutesThroughHost() {
		notices = append(notices, routedNotice)
	}
	capabilities, gateway := p.Capabilities(), netip.MustParseAddrPort(strings.TrimPrefix(p.Endpoint(), "http://"))
	return backend{
		ClusterProvider: p, Closer: p, listener: p.Listener(),
		addresses:   netip.PrefixFrom(gateway.Addr(), 16).Masked(), // the range is always a /16
		nodeDisks:   []string{filepath.Join(s.dir.ProviderDir(), "instances")},
		whyNoLaunch: keeper.whyNoLaunch,
		host: cluster.Host{
			Slurm: slurm.Host{
				Version: slurm.ParseVersion(stock.SlurmVersion),
				Cgroups: capabilities.Cgroups, CgroupsV1: capabilities.CgroupsV1, OwnCores: capabilities.OwnCores,
			},
			Architecture: capabilities.Architecture, StockImage: stock.ID, GPUs: len(s.Config.Host.GPUs), Uncapped: idmap.Rootless(),
			SizedDisks: capabilities.SizedDisks, ShortagesOf: s.shortagesOf, Notices: notices,
		},
	}, nil
}

// openOnHost opens the local provider with what the operator gives it of the host.
func (s *server) openOnHost(ctx context.Context, options local.Options) (*local.Provider, error) {
	if err := checkRootless(s.Config); err != nil {
		return nil, err
	}
	host := s.Config.Host
	options.Home, options.GPUs, options.Peers = host.HomeDir(), host.GPUs, host.Peers()
	for _, port := range host.Ports() {
		options.Ports = append(options.Ports, local.Port{Name: port.Name(), Listen: port.Listen})
	}
	if options.Home != "" {
		if err := s.checkHostDir(provider.HostDir{Path: options.Home, Writable: true}); err != nil {
			return nil, fmt.Errorf("%s: host.home: %w", config.FileName, err)
		}
	}
	return local.Open(ctx, options)
}

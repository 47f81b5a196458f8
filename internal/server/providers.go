package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/config"
)

// backend is an open provider, with what the rest of the server must know of it.
type backend struct {
	provider.ClusterProvider
	io.Closer
	host cluster.Host
	// listener is where its instances reach the API, or nil if they use the server's own.
	listener net.Listener
	// addresses is the range of its instances, if that is known.
	addresses netip.Prefix
}

type backends []backend

func (s *server) openProviders(ctx context.Context) (_ io.Closer, err error) {
	if s.images, err = image.Open(s.Paths.Cache); err != nil {
		return nil, err
	}
	openers := map[string]func(context.Context) (backend, error){
		provider.Local:      s.openLocal,
		provider.Kubernetes: s.openKubernetes,
	}
	for _, name := range s.Config.OpenProviders() {
		b, err := openers[name](ctx)
		if err != nil {
			return nil, errors.Join(err, s.backends.Close())
		}
		b.host.Provider = name
		s.backends = append(s.backends, b)
	}
	return s.backends, nil
}

func (all backends) Close() (err error) {
	for _, b := range all {
		err = errors.Join(err, b.Close())
	}
	return err
}

func (all backends) byName() map[string]provider.ClusterProvider {
	named := map[string]provider.ClusterProvider{}
	for _, b := range all {
		named[b.host.Provider] = b.ClusterProvider
	}
	return named
}

func (all backends) hosts() (hosts []cluster.Host) {
	for _, b := range all {
		hosts = append(hosts, b.host)
	}
	return hosts
}

// EnsureShare gives a file system storage on each provider, as a cluster on any may mount it.
func (all backends) EnsureShare(ctx context.Context, share provider.Share) (err error) {
	for _, b := range all {
		err = errors.Join(err, b.EnsureShare(ctx, share))
	}
	return err
}

func (all backends) RenameStorage(ctx context.Context, from provider.Storage, pool, name string) (err error) {
	for _, b := range all {
		err = errors.Join(err, b.RenameStorage(ctx, from, pool, name))
	}
	return err
}

// checkProviders refuses to go on without the provider of a cluster, which nothing would then look after.
func (s *server) checkProviders(ctx context.Context) error {
	clusters, err := s.clusters.AllClusters(ctx)
	open := s.backends.byName()
	for _, c := range clusters {
		if open[c.Provider] == nil {
			return fmt.Errorf("%s: providers: the cluster %s in %s runs on %s; list that provider until the cluster is deleted",
				config.FileName, c.Name, c.Region, c.Provider)
		}
	}
	return err
}

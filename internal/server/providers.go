package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/muster-hpc/muster/internal/api/ec2"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/config"
)

// backend is an open provider, with what the rest of the server must know of it. All else that
// differs between providers is in their Capabilities, so nothing need ask for a provider's name.
type backend struct {
	provider.ClusterProvider
	io.Closer
	// host is what the rules of clusters go by.
	host cluster.Host

	// The rest may be left out.

	// listener is where its instances reach the API, unless they use the server's own port.
	listener net.Listener
	// addresses is the range of its instances.
	addresses netip.Prefix
	// images are those that it can run whether or not this machine's cache has them.
	images []ec2.Image
	// fileSystemIDs stand for storage that the operator has made there.
	fileSystemIDs []string
	// nodeDisks are the folders of this machine that hold its instances' disks.
	nodeDisks []string
	// whyNoLaunch says why it could not launch a group's instances now, or returns "".
	whyNoLaunch func(*cluster.Group) string
}

// backends has the default provider first.
type backends []backend

// openProviders opens those that muster.yaml names.
func (s *server) openProviders(ctx context.Context) (_ io.Closer, err error) {
	if host := s.Config.Host; len(host.GPUs)+len(host.LoginMachines) > 0 && !s.Config.UsesLocal() {
		return nil, errors.New(config.FileName + ": host.gpus and host.loginMachines are for the local provider; " +
			"remove them, or list it in providers")
	}
	s.images, err = image.Open(s.Paths.Cache)
	if err != nil {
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
		b.host.Provider, b.host.Network = name, b.Capabilities().Network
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

// byDefault returns the provider of the clusters whose tags name none.
func (all backends) byDefault() backend { return all[0] }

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

func (all backends) images() (images []ec2.Image) {
	for _, b := range all {
		images = append(images, b.images...)
	}
	return images
}

// whyNoLaunch asks the group's own provider.
func (all backends) whyNoLaunch(c *cluster.Cluster, g *cluster.Group) string {
	for _, b := range all {
		if b.host.Provider == cmp.Or(g.Provider, c.Provider) && b.whyNoLaunch != nil {
			return b.whyNoLaunch(g)
		}
	}
	return ""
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
		for _, name := range c.AllProviders() {
			if open[name] == nil {
				return fmt.Errorf("%s: providers: the cluster %s in %s runs on %s; list that provider until the cluster is deleted",
					config.FileName, c.Name, c.Region, name)
			}
		}
	}
	return err
}

// forInstances returns the providers as the loops see them, which ask of a group's provider no more than to run nodes.
func (all backends) forInstances() instances.Providers {
	named := instances.Providers{}
	for name, p := range all.byName() {
		named[name] = p
	}
	return named
}

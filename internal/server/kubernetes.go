package server

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/ec2"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/provider/kubernetes"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/slurm"
)

// openKubernetes opens the provider whose instances are Pods, and the port at which those reach the server.
func (s *server) openKubernetes(ctx context.Context) (b backend, err error) {
	options, err := KubernetesOptions(s.dir, s.Config.Kubernetes)
	if err != nil {
		return b, err
	}
	options.Installation = cmp.Or(options.Installation, ids.Hex(12))
	options.Egress, options.Log = !s.isOffline(), s.Log
	// Pods trust this authority alone, whatever certificate tls.certFile gives other clients.
	certificate, err := access.SelfIssued(s.dir.TLSDir(), []string{link.ServerName}, s.Log)
	if err != nil {
		return b, err
	}
	options.Authority, options.RelayCommand = certificate.AuthorityPEM, nodepath.RelayCommand
	listener, err := listenForPods(s.Config.Kubernetes, certificate)
	if err != nil {
		return b, err
	}
	if err := s.recordPlace(ctx, options); err != nil {
		return b, errors.Join(err, listener.Close())
	}
	p, err := kubernetes.Open(ctx, options)
	if err != nil {
		return b, errors.Join(err, listener.Close())
	}
	settings := s.Config.Kubernetes
	return backend{
		ClusterProvider: p, Closer: p, listener: listener,
		images: kubernetesImages(settings), fileSystemIDs: slices.Sorted(maps.Keys(settings.FileSystems)),
		host: cluster.Host{
			Slurm:        slurm.Host{Version: slurm.ParseVersion(settings.SlurmVersion)},
			Architecture: settings.Architecture,
			StockImage:   options.StockImage,
			Notices:      kubernetesNotices(s.Config),
			WhyNoCgroups: "A Pod cannot make cgroups",
		},
	}, nil
}

// kubernetesNotices tells what a Pod cannot give, and what the settings leave unmapped.
func kubernetesNotices(c config.Config) []string {
	notices := []string{
		"Nodes are Pods: what is not in /home or a file system is lost when one is evicted, " +
			"and a script cannot change its machine's kernel, devices or network.",
		"A Pod sees its machine's cores, memory, load and disk, so Slurm binds no tasks, and jobs cannot run containers of their own.",
	}
	add := func(applies bool, notice string) {
		if applies {
			notices = append(notices, notice)
		}
	}
	k := c.Kubernetes
	add(strings.HasPrefix(k.Endpoint, "http://"),
		"Pods reach the server over TLS, though kubernetes.endpoint in muster.yaml says http://; write https:// there.")
	add(len(k.Zones) == 0, "Subnets do not decide where Pods run; map their zones under kubernetes.zones in muster.yaml.")
	add(len(k.Spot.NodeSelector)+len(k.Spot.Tolerations) == 0,
		"Spot and On-Demand nodes run on the same machines; choose Spot's under kubernetes.spot in muster.yaml.")
	add(!k.AllowMounts, "No node can mount an EFS or FSx file system unless kubernetes.allowMounts is true in muster.yaml.")
	add(len(c.FileSystems) > 0,
		"Pods do not have the directories under fileSystems in muster.yaml; name claims under kubernetes.fileSystems.")
	return notices
}

// kubernetesImages returns the images that muster.yaml says Pods can run.
func kubernetesImages(k config.Kubernetes) []ec2.Image {
	named := func(id, name string) ec2.Image {
		return ec2.Image{ID: id, Name: name, SlurmVersion: k.SlurmVersion, Architecture: k.Architecture}
	}
	images := []ec2.Image{named(image.DefaultID, image.DefaultName)}
	for _, id := range slices.Sorted(maps.Keys(k.Images)) {
		images = append(images, named(id, k.Images[id]))
	}
	return images
}

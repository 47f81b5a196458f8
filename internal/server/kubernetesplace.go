package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/provider/kubernetes"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// KubernetesOptions returns where muster.yaml puts an installation's Pods. Installation is
// empty if it never had any. What muster.yaml leaves to kubectl stays as it was
// at the last start, so that `kubectl config use-context` moves no cluster.
func KubernetesOptions(dir statedir.Dir, settings config.Kubernetes) (kubernetes.Options, error) {
	last, err := dir.Kubernetes()
	settings.Context = cmp.Or(settings.Context, last.Context)
	if settings.Context == last.Context {
		settings.Namespace = cmp.Or(settings.Namespace, last.Namespace)
	}
	if last.Copied { // the label is its original's
		last.Installation = ""
	}
	return kubernetes.Options{Settings: settings.ProviderSettings(), Installation: last.Installation, StockImage: image.DefaultID}, err
}

// RecordedKubernetes returns the options that lead to where the last server had its Pods,
// whatever muster.yaml has come to say. That file's kubeconfig serves only if it leads there.
func RecordedKubernetes(dir statedir.Dir, last statedir.Kubernetes) (kubernetes.Options, error) {
	recorded := config.DefaultKubernetes()
	recorded.Kubeconfig, recorded.Context = last.Kubeconfig, last.Context
	ways := []config.Kubernetes{recorded}
	if present, err := config.Load(string(dir)); err == nil {
		present.Kubernetes.Context = cmp.Or(present.Kubernetes.Context, last.Context)
		ways = []config.Kubernetes{present.Kubernetes, recorded}
	}
	var problem error
	for _, settings := range ways {
		settings.Namespace = last.Namespace
		place, err := kubernetes.Locate(settings.ProviderSettings())
		if err == nil && place.Server == last.Server {
			return kubernetes.Options{Settings: settings.ProviderSettings(), Installation: last.Installation}, nil
		}
		problem = cmp.Or(err, errors.New("the kubeconfig now leads to "+place.Server))
	}
	return kubernetes.Options{}, fmt.Errorf("%w; %s", problem, wayBack(dir))
}

func wayBack(dir statedir.Dir) string {
	return fmt.Sprintf(`set kubernetes.kubeconfig and kubernetes.context in %s to lead where they did, `+
		`or, if the same Kubernetes merely has a new address, write that as "server" in %s`, config.FileName, dir.KubernetesPath())
}

// recordPlace refuses a move, after which clusters would start anew without their jobs and homes.
func (s *server) recordPlace(ctx context.Context, options kubernetes.Options) error {
	last, lastErr := s.dir.Kubernetes()
	place, err := kubernetes.Locate(options.Settings)
	if err := errors.Join(lastErr, err); err != nil {
		return err
	}
	moved := place.Server != last.Server || place.Namespace != last.Namespace
	if last.Copied && !moved {
		return fmt.Errorf("%s is a restored copy, and its original's Pods and claims are in the namespace %s. "+
			"To run beside it, set another kubernetes.namespace in %s; "+
			"if the original is gone for good, restore again with --replace --take-over", s.dir, last.Namespace, config.FileName)
	}
	if last.Installation != "" && !last.Copied && moved {
		clusters, err := cluster.NewService(cluster.Options{DB: s.db}).AllClusters(ctx)
		if err != nil {
			return err
		}
		for _, c := range clusters {
			switch {
			case !slices.Contains(c.AllProviders(), provider.Kubernetes):
			case place.Server != last.Server:
				return fmt.Errorf("the cluster %s is in the Kubernetes at %s, but the kubeconfig now leads to %s; %s",
					c.Name, last.Server, place.Server, wayBack(s.dir))
			default:
				return fmt.Errorf("%s: kubernetes.namespace: the cluster %s is in %s; keep that namespace until the cluster is deleted",
					config.FileName, c.Name, last.Namespace)
			}
		}
		s.Log.Warn("Pods go to a new place, and any claims of homes and file systems stay in the old one",
			"server", last.Server, "namespace", last.Namespace, "selector", "muster/installation="+last.Installation)
	}
	return s.dir.SetKubernetes(statedir.Kubernetes{
		Installation: options.Installation, Server: place.Server, Namespace: place.Namespace,
		Kubeconfig: place.Kubeconfig, Context: place.Context,
	})
}

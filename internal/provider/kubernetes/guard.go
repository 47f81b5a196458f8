package kubernetes

import (
	"context"
	"strconv"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// patchesAtOnce bounds the calls that Guard makes in parallel.
const patchesAtOnce = 16

// Guard implements provider.EvictionGuard, by the label that the network's disruption budget selects.
func (p *Provider) Guard(ctx context.Context, clusterID string, busy []string) error {
	busyIDs := sets.New(busy...)
	var calls errgroup.Group
	calls.SetLimit(patchesAtOnce)
	for _, known := range p.pods.inCluster(clusterID) {
		isBusy := busyIDs.Has(known.id)
		if known.busy != isBusy && known.deleteAt.IsZero() {
			calls.Go(func() error { return p.labelAsBusy(ctx, known, isBusy) })
		}
	}
	return calls.Wait()
}

func (p *Provider) labelAsBusy(ctx context.Context, known *pod, busy bool) error {
	var label metav1.PartialObjectMetadata
	label.Labels = map[string]string{labelBusy: strconv.FormatBool(busy)}
	err := p.client.patch(ctx, pods, known.Name, &label)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

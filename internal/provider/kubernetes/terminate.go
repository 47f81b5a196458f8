package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
)

const (
	// terminationGrace is the grace of a Pod that Terminate deletes. It tells a termination from
	// an eviction, also after a restart. With none, Kubernetes would forget the Pod while it still ran.
	terminationGrace = time.Second
	// controllerGrace lets a controller save its state.
	controllerGrace = 30 * time.Second
	// lostAfter is how long past its grace a Pod may linger before its machine is taken for lost.
	lostAfter = 30 * time.Second
	// forcedWait is how long a Pod may linger after it has been deleted by force.
	forcedWait = 2 * time.Second
)

// termination is how far the termination of a Pod has got. It is zero until that is asked for.
type termination struct {
	// graceEnds is when the Pod should be gone.
	graceEnds time.Time
	// forcedAt is when it was deleted by force, or zero.
	forcedAt time.Time
}

// Terminate implements provider.Provider. The first call deletes the Pod, and repeats call
// the API server again only if the Pod's machine is lost.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	if err := p.pods.checkCurrent(ctx); err != nil {
		return err
	}
	return p.terminate(ctx, id)
}

// terminate takes the termination of an instance or a task one step further.
func (p *Provider) terminate(ctx context.Context, id string) error {
	unlock, err := p.instanceLocks.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()

	known, err := p.findPod(ctx, id)
	if errors.Is(err, provider.ErrNotFound) {
		// The Secret is still there if somebody else deleted the Pod.
		return cmp.Or(p.releaseSecret(ctx, id), provider.ErrNotFound)
	}
	if err != nil {
		return err
	}

	p.mu.Lock()
	notes := p.notesOf(known)
	p.mu.Unlock()
	progress := &notes.termination // the instance's lock guards it
	switch {
	case progress.graceEnds.IsZero():
		err = p.deleteGracefully(ctx, known, progress)
	case time.Since(progress.graceEnds) > lostAfter:
		err = p.deleteByForce(ctx, known, progress)
	}
	if err != nil {
		return err
	}
	return p.releaseSecret(ctx, id)
}

func (p *Provider) deleteGracefully(ctx context.Context, known *pod, progress *termination) error {
	grace := terminationGrace
	if known.isController {
		grace = controllerGrace
	}
	if err := p.client.delete(ctx, pods, known.Name, grace); err != nil {
		return err
	}
	progress.graceEnds = time.Now().Add(grace)
	// An eviction, or an earlier server, may have deleted it already.
	if !known.deleteAt.IsZero() && known.deleteAt.Before(progress.graceEnds) {
		progress.graceEnds = known.deleteAt
	}
	return nil
}

// deleteByForce has Kubernetes forget a Pod without a word from its kubelet, or says why the Pod stays.
func (p *Provider) deleteByForce(ctx context.Context, known *pod, progress *termination) error {
	switch {
	case known.isController: // if it still runs, its successor would share its state
		return fmt.Errorf("the machine of the Pod %s does not confirm its end; "+
			"if that is off for good, taint it node.kubernetes.io/out-of-service=nodeshutdown:NoExecute", known.Name)
	case progress.forcedAt.IsZero():
		p.options.Log.Warn("the machine of a Pod does not confirm its end; deleting it by force", "pod", known.Name)
		if err := p.client.delete(ctx, pods, known.Name, 0); err != nil {
			return err
		}
		progress.forcedAt = time.Now()
	case time.Since(progress.forcedAt) > forcedWait:
		return fmt.Errorf("the Pod %s is deleted but stays; look for a finalizer on it", known.Name)
	}
	return nil
}

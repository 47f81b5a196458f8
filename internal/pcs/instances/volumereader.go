package instances

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// readerPatience allows for a Pod that waits for a machine, and for its disk.
const readerPatience = 10 * time.Minute

// VolumeRead is a request to read a volume that no cluster has.
type VolumeRead struct {
	Volume string
	// Probe returns nil once the instance's agent answers.
	Probe func(ctx context.Context, instanceID string) error
	Read  func(instanceID string) error
}

// ReadVolume launches an instance that has the volume where a controller has its state, reads from it, and
// returns once it is gone. The cluster's own controller is left alone, as the two volumes may be in different zones.
func (l *Loop) ReadVolume(ctx context.Context, c *cluster.Cluster, request VolumeRead) (err error) {
	reader, err := l.options.Clusters.AddVolumeReader(ctx, c)
	if err != nil {
		return err
	}
	l.readerVolumes.Store(reader.ID, request.Volume)
	defer l.readerVolumes.Delete(reader.ID)
	defer func() { err = errors.Join(err, l.endReader(context.WithoutCancel(ctx), reader.ID)) }()
	l.options.Wake()

	if err := l.awaitReader(ctx, reader.ID, request.Probe); err != nil {
		return fmt.Errorf("start an instance to read %s: %w", request.Volume, err)
	}
	return request.Read(reader.ID)
}

var readerBackoff = retry.Backoff{First: 20 * time.Millisecond, Longest: 200 * time.Millisecond}

func (l *Loop) awaitReader(ctx context.Context, id string, probe func(ctx context.Context, id string) error) error {
	waiting, cancel := context.WithTimeout(ctx, readerPatience)
	defer cancel()
	waiting, stop := l.WhileAlive(waiting, id)
	defer stop()
	err := readerBackoff.Do(waiting, func() error {
		asking, cancel := context.WithTimeout(waiting, 2*time.Second)
		defer cancel()
		return probe(asking, id)
	})
	if err == nil || !errors.Is(context.Cause(waiting), ErrEnded) {
		return err
	}
	record, readErr := l.options.Clusters.Instance(ctx, id)
	if record == nil || record.Detail == "" {
		return errors.Join(ErrEnded, readErr)
	}
	return errors.New(record.Detail)
}

// endReader waits for the instance to go, as the caller may want the volume next.
func (l *Loop) endReader(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, readerPatience)
	defer cancel()
	end := Ending(id, cluster.ExternallyTerminated, oneShotRoles[cluster.VolumeReader])
	if err := l.options.Clusters.Record(ctx, end); err != nil {
		return err
	}
	l.options.Wake()
	return readerBackoff.Do(ctx, func() error {
		record, err := l.options.Clusters.Instance(ctx, id)
		if record != nil && record.State != cluster.Terminated {
			return fmt.Errorf("the instance %s, which read the volume, has not ended", id)
		}
		return err
	})
}

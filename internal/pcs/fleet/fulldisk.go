package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
)

// CodeDiskFull is the server's own disk. While it stands, nothing is launched.
const CodeDiskFull problem.Code = "DiskFull"

func (o Options) diskIsFull() bool { return o.Problems.Has("", CodeDiskFull) }

// makeRoomIfFull lets a controller be launched, and slurmctld save its queue, on a full disk.
func (o Options) makeRoomIfFull() {
	if o.MakeRoom != nil && o.diskIsFull() {
		o.MakeRoom()
	}
}

// scaleDespite goes on to scaling after an operation has failed on a full disk. Slurm cannot
// be given a configuration until there is room, and to end nodes may be what makes it.
func (r *reconciler) scaleDespite(ctx context.Context, operateErr error) (time.Duration, error) {
	wait, err := r.scale(ctx)
	return wait, errors.Join(operateErr, err)
}

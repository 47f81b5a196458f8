package control

import "github.com/muster-hpc/muster/internal/lib/problem"

// CodeDiskFull is the server's own disk. While it stands, no node is launched.
const CodeDiskFull problem.Code = "DiskFull"

func (o *Options) diskIsFull() bool { return o.Problems.Has("", CodeDiskFull) }

// makeRoomIfFull lets a controller be launched, and slurmctld save its queue, on a full disk.
func (o *Options) makeRoomIfFull() {
	if o.MakeRoom != nil && o.diskIsFull() {
		o.MakeRoom()
	}
}

package server

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/server/metrics"
)

// codeNodeDiskFull is an instance's own disk.
const codeNodeDiskFull problem.Code = "NodeDiskFull"

// usagePatience keeps a provider that does not answer from holding up a view.
const usagePatience = 2 * time.Second

// usage returns what each instance has of this host. A provider that cannot say adds nothing.
func (s *server) usage(ctx context.Context) (all []provider.Usage) {
	ctx, cancel := context.WithTimeout(ctx, usagePatience)
	defer cancel()
	for _, b := range s.backends {
		if meter, measures := b.ClusterProvider.(provider.Meter); measures {
			own, _ := meter.Usage(ctx) // The instances loop tells of a provider that is away.
			all = append(all, own...)
		}
	}
	return all
}

// shortagesOf tells of a cluster's nodes that the host cannot give their own cores, or their whole disks.
func (s *server) shortagesOf(clusterID string) (notices []string) {
	var sharing, wide, cut []string
	for _, u := range s.usage(context.Background()) {
		if u.ClusterID != clusterID {
			continue
		}
		for _, own := range u.Disks {
			if own.IsCut {
				cut = append(cut, fmt.Sprintf("%s of %s (%s)", own.Path, u.Hostname, humanize.IBytes(uint64(own.Size))))
			}
		}
		switch {
		case len(u.CPUs) == 0:
		case len(u.CPUs) < u.Cores:
			wide = append(wide, u.Hostname)
		case u.SharesCPUs:
			sharing = append(sharing, u.Hostname)
		}
	}
	if len(sharing) > 0 {
		notices = append(notices, "The host is overcommitted, so these nodes share their cores with others and run slower: "+someOf(sharing)+".")
	}
	if len(wide) > 0 {
		notices = append(notices, "These nodes have more cores than the host, so their tasks take turns on the host's: "+someOf(wide)+".")
	}
	if len(cut) > 0 {
		notices = append(notices,
			"These disks are smaller than their nodes ask for, as none is larger than the host's or than 4 TiB: "+someOf(cut)+".")
	}
	return notices
}

func someOf(names []string) string {
	const shown = 4
	slices.Sort(names)
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// nodeDisks returns a reading of each instance's own disks.
func (s *server) nodeDisks() (readings []metrics.NodeDisk) {
	ctx := context.Background()
	clusters, _ := s.clusters.AllClusters(ctx) // A store that cannot be read shows in /readyz.
	for _, u := range s.usage(ctx) {
		i := slices.IndexFunc(clusters, func(c *cluster.Cluster) bool { return c.ID == u.ClusterID })
		for _, own := range u.Disks {
			if i >= 0 {
				readings = append(readings, metrics.NodeDisk{Cluster: clusters[i].Name, ClusterID: u.ClusterID, Node: u.Hostname, DiskUsage: own})
			}
		}
	}
	return readings
}

// nodeDiskWatch keeps a problem on the board for each cluster in which a node's disk is full.
type nodeDiskWatch struct {
	*server
	// holders has who had written most to each full disk when it was found, by instance id and path.
	holders map[[2]string]string
}

func (s *server) addNodeDiskWatch(context.Context) error {
	watch := &nodeDiskWatch{server: s}
	s.addChore(chore{failure: "cannot check nodes' disks", every: 3 * time.Second, turn: watch.check})
	return nil
}

func (w *nodeDiskWatch) check(ctx context.Context) error {
	const mostNamed = 3
	full, holders := map[string][]string{}, map[[2]string]string{}
	for _, u := range w.usage(ctx) {
		for _, own := range u.Disks {
			// One that is far from its size has run out of the host's room, which is a problem of its own.
			if own.Free >= disk.FullBelow || own.Used < own.Size/2 || len(full[u.ClusterID]) == mostNamed {
				continue
			}
			key := [2]string{u.InstanceID, own.Path}
			holder, known := w.holders[key]
			if !known {
				holder = w.largestHolder(ctx, u.InstanceID, own.Path)
			}
			holders[key] = holder
			full[u.ClusterID] = append(full[u.ClusterID],
				fmt.Sprintf("The disk at %s of %s is full (%s)%s.", own.Path, u.Hostname, humanize.IBytes(uint64(own.Size)), holder))
		}
	}
	if len(w.holders)+len(holders) == 0 {
		return nil
	}
	clusters, err := w.clusters.AllClusters(ctx)
	if err != nil {
		return err
	}
	w.holders = holders
	for _, c := range clusters {
		if len(full[c.ID]) == 0 {
			w.problems.Clear(c.ID, codeNodeDiskFull)
			continue
		}
		w.problems.Raise(problem.Problem{
			Code: codeNodeDiskFull, Severity: problem.Warning, ClusterID: c.ID, Cluster: c.Name,
			Cause: strings.Join(full[c.ID], " ") + " Jobs that write there get ENOSPC.",
			Fix: fmt.Sprintf("Delete the files, or `muster replace %s NODE`. "+
				"For larger disks, give the launch template a root volume, or set diskGiB in muster.yaml.", c.Name),
		})
	}
	return nil
}

// largestHolderScript prints the KiB and the name of the user who has most below its arguments.
const largestHolderScript = `find "$@" -xdev -printf '%k %u\n' |
awk '{ kib[$2] += $1 } END { for (user in kib) printf "%.0f %s\n", kib[user], user }' | sort -rn | head -n 1`

// largestHolder returns a clause, or "" if the node does not say soon.
func (w *nodeDiskWatch) largestHolder(ctx context.Context, instanceID, path string) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	folders := []string{path}
	if path == "/" { // The rest of the root has the image's files, which take none of the disk.
		folders = []string{"/tmp", "/var/tmp"}
	}
	output := link.Output{Limit: 256}
	_, _ = w.agents.Machine(instanceID).Run(ctx, append([]string{"sh", "-c", largestHolderScript, "holder"}, folders...), &output, io.Discard)
	var kibibytes uint64
	var user string
	if _, err := fmt.Sscan(string(output.Bytes()), &kibibytes, &user); err != nil || !unixuser.ValidName(user) {
		return ""
	}
	return fmt.Sprintf(", and %s has %s in %s", user, humanize.IBytes(kibibytes<<10), strings.Join(folders, " and "))
}

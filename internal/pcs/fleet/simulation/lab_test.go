package simulation

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/adopt"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
)

const (
	labTemplate = "lt-0123456789abcdef0"
	labProfile  = "arn:aws:iam::111122223333:instance-profile/nodes"
	loginHost   = "login"
)

var (
	call       = cluster.Call{Region: account.DefaultRegion}
	labSubnets = []string{ec2.DefaultSubnets(call.Region)[0].ID}
	catalog    = sync.OnceValue(func() *instancetype.Catalog { return must(instancetype.NewCatalog(nil)) })
	errDown    = errors.New("injected fault")
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// lab is a store that has the cluster "lab". A test uses it as a user would use the API.
type lab struct {
	ctx       context.Context //nolint:containedctx // it is the test's own
	dir       string
	clusters  *cluster.Service
	clusterID string
	// providers are the names of the installation's providers. Clusters are on the first.
	providers []string
}

// newLab stores the cluster. Changed is told of each change to a cluster's intent.
func newLab(t testing.TB, dir string, size cluster.Size, providers []string, changed func(clusterID string)) *lab {
	l := &lab{ctx: t.Context(), dir: dir, providers: providers}
	db := l.openStore()
	t.Cleanup(func() { _ = db.Close() })
	for _, id := range []string{labTemplate, labProfile} {
		must(store.Write(l.ctx, db, func(tx *store.Tx) (bool, error) {
			_, created, err := adopt.ID(tx, call.Region, id)
			return created, err
		}))
	}
	l.clusters = l.clustersIn(db, changed)
	l.clusterID = l.createCluster("lab", size).ID
	return l
}

// dirInMemory spares a test the disk, on which it would spend most of its time in fsync.
func dirInMemory(t testing.TB) string {
	dir := must(os.MkdirTemp("/dev/shm", "muster-sim-"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (l *lab) openStore() *store.DB { return must(store.Open(l.ctx, filepath.Join(l.dir, "state.db"))) }

func (l *lab) clustersIn(db *store.DB, changed func(string)) *cluster.Service {
	var hosts []cluster.Host
	for _, name := range l.providers {
		hosts = append(hosts, cluster.Host{Provider: name, Network: "lab", StockImage: "ami-1"})
	}
	return cluster.NewService(cluster.Options{
		DB: db, Types: catalog(), Hosts: hosts, Changed: changed,
		Quotas:   cluster.Quotas{ClustersPerRegion: 2, GroupsPerCluster: 2, QueuesPerCluster: 1},
		HasImage: func(string) (bool, error) { return true, nil },
	})
}

// fleetOptions lacks the providers and Slurm.
func (l *lab) fleetOptions() fleet.Options {
	return fleet.Options{
		Clusters:     l.clusters,
		AgentCommand: []string{"agent"},
		BootLogs:     bootlog.New(filepath.Join(l.dir, "bootlogs"), nil),
		SharedMounts: func(context.Context, string) ([]provider.Mount, error) { return nil, nil },
		Machine:      func(string) fleet.Machine { return idleAgent{} },
		Problems:     new(problem.Board),
		Log:          slog.New(slog.DiscardHandler),
	}
}

func (l *lab) createCluster(name string, size cluster.Size) *cluster.Cluster {
	return must(l.clusters.CreateCluster(l.ctx, call, cluster.NewCluster{
		Name: name, Scheduler: "SLURM", Size: size,
		Networking: cluster.Networking{SubnetIDs: labSubnets}, Change: cluster.Change{Version: new("24.11")},
	}))
}

// newGroup is a request for a group of the cluster "lab" that scales from zero.
func newGroup(name string, most int) cluster.NewGroup {
	return cluster.NewGroup{Cluster: "lab", Name: name, InstanceTypes: []string{"c7a.large"}, GroupChange: cluster.GroupChange{
		Scaling: &cluster.Scaling{Max: most}, SubnetIDs: &labSubnets, AMI: new("ami-1"), ProfileARN: new(labProfile),
		Template: &cluster.TemplateRef{ID: labTemplate, Version: "1"},
	}}
}

func child(name string) cluster.Child { return cluster.Child{Cluster: "lab", Identifier: name} }

// snapshot is nil once the cluster has been deleted.
func (l *lab) snapshot() *cluster.Snapshot {
	return must(l.clusters.Snapshot(context.Background(), l.clusterID))
}

func (l *lab) group(name string) *cluster.Group { return must(l.snapshot().GroupNamed(name)) }

// idOf returns the id of the stored instance that has a host name now.
func (l *lab) idOf(host string) string { return must(l.snapshot().InstanceNamed(host)).ID }

func (l *lab) record(instanceID string) *cluster.Instance {
	return must(l.clusters.Instance(context.Background(), instanceID))
}

// history has the record of every launch, oldest first.
func (l *lab) history() []*cluster.Instance {
	return must(l.clusters.InstanceHistoryPage(context.Background(), l.clusterID, "", math.MaxInt32)).Items
}

// idleAgent does nothing, and says that it has succeeded.
type idleAgent struct{}

func (idleAgent) Run(context.Context, []string, io.Writer, io.Writer) (int, error) { return 0, nil }
func (idleAgent) Write(context.Context, ...link.File) error                        { return nil }
func (idleAgent) Keep(context.Context, link.Daemon) error                          { return nil }

// Do answers that a controller is well, and has forgotten no job.
func (idleAgent) Do(_ context.Context, request link.Request, output io.Writer) (err error) {
	if request.Health || request.Recovery != nil {
		_, err = io.WriteString(output, "{}")
	}
	return err
}

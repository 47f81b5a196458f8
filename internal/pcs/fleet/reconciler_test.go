package fleet

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/adopt"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/slurm"
)

type idleMachine struct{}

func (idleMachine) Run(context.Context, []string, io.Writer, io.Writer) (int, error) { return 0, nil }
func (idleMachine) Write(context.Context, ...link.File) error                        { return nil }
func (idleMachine) Do(context.Context, link.Request, io.Writer) error                { return nil }
func (idleMachine) Keep(context.Context, link.Daemon) error                          { return nil }

// bench is a reconciler on the real store, with a fake Slurm and the in-memory provider.
type bench struct {
	*reconciler
	t        testing.TB
	dir      string
	slurm    *fakeSlurm
	provider *memory.Provider
}

var (
	call    = cluster.Call{Region: account.DefaultRegion}
	errDown = errors.New("injected fault")
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const labTemplate, labProfile = "lt-0123456789abcdef0", "arn:aws:iam::111122223333:instance-profile/nodes"

var labSubnets = []string{ec2.DefaultSubnets(call.Region)[0].ID}

func newGroup(name string, most int) cluster.NewGroup {
	return cluster.NewGroup{Cluster: "lab", Name: name, InstanceTypes: []string{"c7a.large"}, GroupChange: cluster.GroupChange{
		Scaling: &cluster.Scaling{Max: most}, SubnetIDs: &labSubnets, AMI: new("ami-1"), ProfileARN: new(labProfile), Template: &cluster.TemplateRef{ID: labTemplate, Version: "1"},
	}}
}

var catalog = sync.OnceValue(func() *instancetype.Catalog { return must(instancetype.NewCatalog(nil)) })

// newLab stores the cluster "lab" in a folder.
func newLab(t testing.TB, dir string, changed func(string)) (clusters *cluster.Service, clusterID string) {
	return newLabOfSize(t, "SMALL", dir, changed)
}

func newLabOfSize(t testing.TB, size cluster.Size, dir string, changed func(string)) (clusters *cluster.Service, clusterID string) {
	db := must(store.Open(t.Context(), filepath.Join(dir, "state.db")))
	t.Cleanup(func() { _ = db.Close() })
	for _, id := range []string{labTemplate, labProfile} {
		must(store.Write(t.Context(), db, func(tx *store.Tx) (bool, error) {
			_, created, err := adopt.ID(tx, call.Region, id)
			return created, err
		}))
	}
	clusters = clustersIn(db, changed)
	c := must(clusters.CreateCluster(t.Context(), call, cluster.NewCluster{
		Name: "lab", Scheduler: "SLURM", Size: size, Networking: cluster.Networking{SubnetIDs: labSubnets}, Change: cluster.Change{Version: new("24.11")},
	}))
	return clusters, c.ID
}

func clustersIn(db *store.DB, changed func(string)) *cluster.Service {
	return cluster.NewService(cluster.Options{
		DB: db, Types: catalog(), Hosts: []cluster.Host{{Provider: "memory", StockImage: "ami-1"}},
		Quotas:   cluster.Quotas{ClustersPerRegion: 1, GroupsPerCluster: 2, QueuesPerCluster: 1},
		HasImage: func(string) (bool, error) { return true, nil }, Changed: changed,
	})
}

// newBench has the cluster "lab" with the group "grp" of 0 to 3 nodes.
func newBench(t testing.TB) *bench { return newBenchOfSize(t, "SMALL", 3) }

func newBenchOfSize(t testing.TB, size cluster.Size, nodes int) *bench {
	dir := t.TempDir()
	clusters, clusterID := newLabOfSize(t, size, dir, func(string) {})
	b := &bench{t: t, dir: dir, slurm: newFakeSlurm(), provider: memory.New(memory.Options{})}
	b.reconciler = &reconciler{clusterID: clusterID, Options: Options{
		Clusters: clusters, Providers: map[string]provider.ClusterProvider{"memory": b.provider}, AgentCommand: []string{"agent"}, Log: slog.New(slog.DiscardHandler),
		Evidence:     bootlog.New(t.TempDir(), nil),
		SharedMounts: func(context.Context, string) ([]provider.Mount, error) { return nil, nil },
		Scheduler:    func(string) Scheduler { return b.slurm }, Machine: func(string) Machine { return idleMachine{} },
	}}
	b.restart()
	b.settle()
	must(clusters.CreateGroup(t.Context(), call, newGroup("grp", nodes)))
	b.settle()
	return b
}

// restart forgets all that a new server would not know.
func (b *bench) restart() {
	b.reconciler = newReconciler(b.Options, b.clusterID)
}

// settle is for when faults may be injected, so only the state that it leaves is of interest.
func (b *bench) settle() { _ = b.lastError() }

// lastError makes more passes than any change needs, and returns the last one's error.
func (b *bench) lastError() (err error) {
	for range 12 {
		_, err = b.pass(b.t.Context())
	}
	return err
}

func (b *bench) startFirstNode() {
	const name = "grp-1"
	b.slurm.allocate(name)
	b.settle()
	b.slurm.register(name)
	b.settle()
}

func (b *bench) wantHosts(want string) {
	b.t.Helper()
	b.provider.SetFaults(memory.Faults{})
	var hosts []string
	for _, instance := range must(b.provider.List(b.t.Context(), provider.AllClusters)) {
		hosts = append(hosts, instance.Hostname)
	}
	if slices.Sort(hosts); strings.Join(hosts, " ") != want {
		b.t.Fatalf("the provider has %q, want %q", hosts, want)
	}
}

func TestNothingEndsWhileSlurmOrTheProviderCannotBeRead(t *testing.T) {
	b := newBench(t)
	b.startFirstNode()
	b.slurm.nodes["grp-1"] = slurm.Node{Power: slurm.PoweringDown}

	b.slurm.err = errDown
	if b.lastError() == nil {
		t.Fatal("Slurm's failure went unreported")
	}
	b.wantHosts("controller grp-1 login")

	b.slurm.err = nil
	b.provider.SetFaults(memory.Faults{List: errDown})
	b.settle()
	b.wantHosts("controller grp-1 login")

	b.settle()
	b.wantHosts("controller login")
}

func TestLaunchWhoseReplyIsLostServesItsJob(t *testing.T) {
	b := newBench(t)
	b.provider.SetFaults(memory.Faults{AfterLaunch: errDown})
	b.startFirstNode()
	b.wantHosts("controller grp-1 login")
	if history := wholeHistory(t.Context(), b.Clusters, b.clusterID); len(history) != 3 || history[2].State != cluster.Running {
		t.Fatalf("want one launch, of a node that runs; the last of %d instances is %+v", len(history), history[len(history)-1])
	}
}

func TestLaunchThatFailsPausesItsGroup(t *testing.T) {
	b := newBench(t)
	b.provider.SetFaults(memory.Faults{Launch: errDown})
	b.slurm.allocate("grp-1")
	b.settle()
	b.wantHosts("controller login")
	if history := wholeHistory(t.Context(), b.Clusters, b.clusterID); len(history) != 3 || history[2].Reason != cluster.LaunchError {
		t.Fatalf("want one failed launch and then a pause; the last of %d instances is %+v", len(history), history[len(history)-1])
	}
	for name, node := range b.slurm.nodes {
		if !node.HeldByMuster() || node.Allocated || !strings.Contains(node.Reason, errDown.Error()) {
			t.Errorf("%s is not held with the cause: %+v", name, node)
		}
	}
}

func TestInstanceStoredBeforeACrashIsLaunchedOnce(t *testing.T) {
	b := newBench(t)
	b.slurm.allocate("grp-2")
	stored := b.Cluster.NewInstance(link.Compute, "grp-2", epoch)
	stored.Compute = b.Groups[0].Compute()
	must(0, b.Clusters.AddInstances(t.Context(), []*cluster.Instance{stored}))
	if err := b.Clusters.AddInstances(t.Context(), []*cluster.Instance{b.Cluster.NewInstance(link.Compute, "grp-2", epoch)}); err == nil {
		t.Fatal("the store took a second instance for one node")
	}

	b.restart()
	b.settle()
	b.wantHosts("controller grp-2 login")
	if spec, ok := b.provider.Spec(stored.ID); !ok || spec.Limits != (provider.Resources{CPUs: 2, MemoryMiB: 4096}) {
		t.Fatalf("the stored instance was launched as %+v", spec)
	}
}

func TestStrayIsSweptThoughTerminationFailsAtFirst(t *testing.T) {
	b := newBench(t)
	must(b.provider.Launch(t.Context(), provider.Spec{ID: "i-stray", ClusterID: b.clusterID, Hostname: "grp-3", Image: "ami-1", Command: []string{"x"}}))
	b.provider.SetFaults(memory.Faults{Terminate: errDown})
	b.startFirstNode()
	b.wantHosts("controller grp-1 grp-3 login")
	b.settle()
	b.wantHosts("controller grp-1 login")
}

func TestRejectedUpdateNeverReachesSlurm(t *testing.T) {
	b := newBench(t)
	b.slurm.reject = &slurm.Rejection{Complaints: []string{"bad value"}}
	must(b.Clusters.UpdateCluster(t.Context(), call, "lab", cluster.Change{Settings: &slurm.Settings{{Name: "PreemptMode", Value: "x"}}}))
	b.settle()
	if c := b.Cluster; c.Status != cluster.UpdateFailed || len(c.Spec.Settings)+len(b.slurm.config.Settings) > 0 || c.Errors[0].Code != codeRejected {
		t.Fatalf("the cluster is %+v, and Slurm has %v", c, b.slurm.config.Settings)
	}
}

func TestClusterWithADeadSlurmCanBeDeleted(t *testing.T) {
	b := newBench(t)
	b.startFirstNode()
	b.slurm.err = errDown
	must(0, b.Clusters.DeleteGroup(t.Context(), call, cluster.Child{Cluster: "lab", Identifier: "grp"}))
	b.settle()
	must(0, b.Clusters.DeleteCluster(t.Context(), call, "lab"))
	if err := b.lastError(); !errors.Is(err, errClusterGone) {
		t.Fatalf("the last pass gave %v", err)
	}
	b.wantHosts("")
	if _, left := b.provider.Network(b.clusterID); left || !slices.Equal(b.provider.Volumes(), []string{homeVolume(b.clusterID)}) {
		t.Fatalf("want only the home left; network: %t, volumes: %q", left, b.provider.Volumes())
	}
}

func TestClusterWhoseControllerCannotLaunchCanBeDeleted(t *testing.T) {
	b := newBench(t)
	must(0, provider.TerminateAndWait(t.Context(), b.provider, b.controllerID))
	b.provider.SetFaults(memory.Faults{Launch: errDown})
	b.restart()
	must(0, b.Clusters.DeleteGroup(t.Context(), call, cluster.Child{Cluster: "lab", Identifier: "grp"}))
	b.settle()
	must(0, b.Clusters.DeleteCluster(t.Context(), call, "lab"))
	if err := b.lastError(); !errors.Is(err, errClusterGone) {
		t.Fatalf("the last pass gave %v", err)
	}
}

// deafMachine is an instance whose agent does not answer.
type deafMachine struct{ idleMachine }

func (deafMachine) Write(context.Context, ...link.File) error { return errDown }

func TestBrokenLoginInstanceHoldsUpNeitherJobsNorOperations(t *testing.T) {
	b := newBench(t)
	b.Machine = func(string) Machine { return deafMachine{} }
	must(0, provider.TerminateAndWait(t.Context(), b.provider, b.mirrored.instanceID))
	b.startFirstNode()
	if b.lastError() == nil || !b.hinderedSince.IsZero() {
		t.Fatalf("want the failure reported, and not counted against operations (%s)", b.hinderedSince)
	}
	b.wantHosts("controller grp-1 login")
}

func TestSilentNodeIsReplaced(t *testing.T) {
	b := newBench(t)
	b.startFirstNode()
	b.slurm.nodes["grp-1"] = slurm.Node{Power: slurm.On, Down: true, Silent: true, Reason: "Not responding"}
	b.settle()
	b.wantHosts("controller login")
}

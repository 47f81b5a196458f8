package cluster

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/adopt"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/slurm"
)

const (
	testImage    = "ami-0123456789abcdef0"
	testTemplate = "lt-0123456789abcdef0"
	testProfile  = "arn:aws:iam::111122223333:instance-profile/AWSPCS-test"
)

var (
	here        = Call{Region: account.DefaultRegion}
	testSubnets = []string{ec2.DefaultSubnets(account.DefaultRegion)[0].ID}
	testHost    = Host{Slurm: slurm.Host{Version: 2511, Cgroups: true}, Architecture: instancetype.X86_64, StockImage: testImage}
	computeRef  = Child{"lab", "compute"}
	batchRef    = Child{"lab", "batch"}
)

// lab is a service with an active cluster "lab", group "compute" and queue "batch".
// No loop runs, so an operation is under way until a test finishes it.
type lab struct {
	*Service
	t       testing.TB
	cluster *Cluster
	group   *Group
	queue   *Queue
}

func soundCluster(name string) NewCluster {
	return NewCluster{Name: name, Scheduler: "SLURM", Size: "SMALL", Networking: Networking{SubnetIDs: testSubnets}, Change: Change{Version: new("25.11")}}
}

func soundGroup(name string) NewGroup {
	return NewGroup{Cluster: "lab", Name: name, InstanceTypes: []string{"c7a.large"}, GroupChange: GroupChange{
		Scaling: &Scaling{0, 4}, SubnetIDs: &testSubnets, AMI: new(testImage), Template: &TemplateRef{testTemplate, "1"}, ProfileARN: new(testProfile),
	}}
}

func newLab(t testing.TB) *lab {
	l, ctx := &lab{t: t}, t.Context()
	db, err := store.Open(ctx, filepath.Join(t.TempDir(), "state.db"))
	l.must(err)
	t.Cleanup(func() { _ = db.Close() })
	for _, id := range []string{testTemplate, testProfile} {
		l.must(db.Update(ctx, func(tx *store.Tx) error { _, _, err := adopt.ID(tx, here.Region, id); return err }))
	}
	types, err := instancetype.NewCatalog(nil)
	l.must(err)
	l.Service = NewService(Options{
		DB: db, Types: types, Quotas: Quotas{9, 9, 9}, Hosts: []Host{testHost}, Changed: func(string) {},
		HasImage: func(id string) (bool, error) { return id == testImage, nil },
	})
	l.cluster, err = l.CreateCluster(ctx, here, soundCluster("lab"))
	l.finish(l.cluster, err, nil)
	l.group, err = l.CreateGroup(ctx, here, soundGroup("compute"))
	l.finish(l.group, err, nil)
	l.queue, err = l.CreateQueue(ctx, here, NewQueue{Cluster: "lab", Name: "batch", QueueChange: QueueChange{GroupIDs: &[]string{l.group.ID}}})
	l.finish(l.queue, err, nil)
	return l
}

func (l *lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// finish ends the operation that a call began.
func (l *lab) finish(begun record, callErr error, failure *ErrorInfo) {
	l.t.Helper()
	l.must(callErr)
	l.must(l.Finish(l.t.Context(), begun.resource().ID, failure))
}

func (l *lab) family() Family {
	snapshot, err := l.Snapshot(l.t.Context(), l.cluster.ID)
	l.must(err)
	return snapshot.Family
}

func (l *lab) refuses(err error, kind fault.Kind, words string) {
	l.t.Helper()
	if !fault.Is(err, kind) || !strings.Contains(err.Error(), words) {
		l.t.Errorf("got %v, want a fault of kind %d with %q", err, kind, words)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func (l *lab) refusesField(err error, field string) {
	l.t.Helper()
	if f, ok := errors.AsType[*fault.Error](err); !ok || len(f.Fields) != 1 || f.Fields[0].Name != field {
		l.t.Errorf("got %v, want one bad field, %s", err, field)
	}
}

func TestClusterConstraints(t *testing.T) {
	l := newLab(t)
	manyTags := map[string]string{}
	for i := range maxTags + 1 {
		manyTags[fmt.Sprint(i)] = ""
	}
	for _, c := range []struct {
		field string
		edit  func(*NewCluster)
	}{
		{"clusterName", func(c *NewCluster) { c.Name = "ab" }},
		{"clusterName", func(c *NewCluster) { c.Name = strings.Repeat("a", 41) }},
		{"clusterName", func(c *NewCluster) { c.Name = "pcs_abc" }},
		{"clusterName", func(c *NewCluster) { c.Name = "abc\n" }},
		{"size", func(c *NewCluster) { c.Size = "small" }},
		{"scheduler.type", func(c *NewCluster) { c.Scheduler = "PBS" }},
		{"scheduler.version", func(c *NewCluster) { c.Version = new("24.11.5") }},
		{"networking.subnetIds", func(c *NewCluster) { c.Networking.SubnetIDs = nil }},
		{"networking.subnetIds[0]", func(c *NewCluster) { c.Networking.SubnetIDs = []string{"subnet-12345678"} }},
		{"networking.securityGroupIds[0]", func(c *NewCluster) { c.Networking.SecurityGroupIDs = []string{"default"} }},
		{"networking.networkType", func(c *NewCluster) { c.Networking.Type = "DUAL" }},
		{"slurmConfiguration.scaleDownIdleTimeInSeconds", func(c *NewCluster) { c.IdleSeconds = new(0) }},
		{"slurmConfiguration.scaleDownIdleTimeInSeconds", func(c *NewCluster) { c.IdleSeconds = new(10_000_001) }},
		{"slurmConfiguration.accounting.mode", func(c *NewCluster) { c.Accounting = new(Mode("ON")) }},
		{"slurmConfiguration.accounting.defaultPurgeTimeInDays", func(c *NewCluster) { c.PurgeDays = new(0) }},
		{"slurmConfiguration.slurmRest.mode", func(c *NewCluster) { c.REST = new(Mode("")) }},
		{"slurmConfiguration.cgroupCustomSettings[0].parameterName", func(c *NewCluster) { c.Cgroup = &slurm.Settings{{Name: "KillWait", Value: "1"}} }},
		{"slurmConfiguration.slurmdbdCustomSettings[0].parameterValue", func(c *NewCluster) { c.Slurmdbd = &slurm.Settings{{Name: "CommitDelay", Value: "x"}} }},
		{"tags", func(c *NewCluster) { c.Tags = map[string]string{} }},
		{"tags", func(c *NewCluster) { c.Tags = manyTags }},
		{"tags.k", func(c *NewCluster) { c.Tags = map[string]string{"k": strings.Repeat("v", 257)} }},
		{"tags.AWS:k (the key)", func(c *NewCluster) { c.Tags = map[string]string{"AWS:k": ""} }},
	} {
		request := soundCluster("other")
		c.edit(&request)
		l.refusesField(errorOf(l.CreateCluster(t.Context(), here, request)), c.field)
	}

	utmost := soundCluster(strings.Repeat("a", 40))
	utmost.IdleSeconds, utmost.PurgeDays = new(10_000_000), new(10000)
	utmost.Tags = map[string]string{strings.Repeat("é", 128): strings.Repeat("é", 256)}
	l.must(errorOf(l.CreateCluster(t.Context(), here, utmost)))
}

func TestGroupConstraints(t *testing.T) {
	l := newLab(t)
	for _, c := range []struct {
		field string
		edit  func(*NewGroup)
	}{
		{"computeNodeGroupName", func(g *NewGroup) { g.Name = strings.Repeat("a", 26) }},
		{"instanceConfigs", func(g *NewGroup) { g.InstanceTypes = nil }},
		{"instanceConfigs[1].instanceType", func(g *NewGroup) { g.InstanceTypes = []string{"c7a.large", "c7a.xlarge"} }},
		{"instanceConfigs[1].instanceType", func(g *NewGroup) { g.InstanceTypes = []string{"c7a.large", "c7g.large"} }},
		{"scalingConfiguration.minInstanceCount", func(g *NewGroup) { g.Scaling = &Scaling{-1, 1} }},
		{"scalingConfiguration.maxInstanceCount", func(g *NewGroup) { g.Scaling = &Scaling{0, -1} }},
		{"purchaseOption", func(g *NewGroup) { g.PurchaseOption = new("FREE") }},
		{"spotOptions.allocationStrategy", func(g *NewGroup) { g.SpotStrategy = new("cheapest") }},
		{"slurmConfiguration.scaleDownIdleTimeInSeconds", func(g *NewGroup) { g.IdleSeconds = new(-2) }},
		{"subnetIds", func(g *NewGroup) { g.SubnetIDs = &[]string{} }},
		{"amiId", func(g *NewGroup) { g.AMI = nil }},
		{"amiId", func(g *NewGroup) { g.AMI = new("ami-404") }},
		{"customLaunchTemplate.id", func(g *NewGroup) { g.Template.ID = "lt-404" }},
		{"customLaunchTemplate.version", func(g *NewGroup) { g.Template.Version = "latest" }},
		{"iamInstanceProfileArn", func(g *NewGroup) { g.ProfileARN = new("AWSPCS-test") }},
	} {
		request := soundGroup("other")
		c.edit(&request)
		l.refusesField(errorOf(l.CreateGroup(t.Context(), here, request)), c.field)
	}
	l.refuses(errorOf(l.CreateGroup(t.Context(), here, soundGroup("Compute"))), fault.KindExists, "in case alone")
	l.refusesField(errorOf(l.GetGroup(t.Context(), here.Region, Child{"lab", strings.Repeat("a", 27)})), "computeNodeGroupIdentifier")
}

func TestQueueConstraints(t *testing.T) {
	l := newLab(t)
	create := func(name string, groupIDs ...string) error {
		return errorOf(l.CreateQueue(t.Context(), here, NewQueue{Cluster: "lab", Name: name, QueueChange: QueueChange{GroupIDs: &groupIDs}}))
	}
	creating, err := l.CreateGroup(t.Context(), here, soundGroup("creating"))
	l.must(err)
	l.refuses(create("DEFAULT"), fault.KindInvalid, "Slurm keeps the name")
	l.refuses(create("other", "compute"), fault.KindInvalid, "give its id, "+l.group.ID)
	l.refuses(create("other", "pcs_missing"), fault.KindInvalid, "has no compute node group")
	l.refuses(create("other", l.group.ID, l.group.ID), fault.KindInvalid, "[1].computeNodeGroupId: "+l.group.ID+" is given twice")
	l.refuses(create("other", creating.ID), fault.KindConflict, "creating is CREATING")
}

func TestVersionMovesOnByUpToThreeReleases(t *testing.T) {
	l := newLab(t)
	old := soundCluster("old")
	old.Version = new("24.05")
	c, err := l.CreateCluster(t.Context(), here, old)
	l.finish(c, err, nil)
	for _, version := range []string{"23.11", "24.05", "26.05", "99.05"} {
		l.refusesField(errorOf(l.UpdateCluster(t.Context(), here, "old", Change{Version: &version})), "scheduler.version")
	}
	l.must(errorOf(l.UpdateCluster(t.Context(), here, "old", Change{Version: new("25.11")})))
}

func TestOperationsWaitForOneAnother(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	c, err := l.UpdateCluster(ctx, here, "lab", Change{})
	for _, err := range []error{
		errorOf(l.UpdateCluster(ctx, here, "lab", Change{})), errorOf(l.CreateGroup(ctx, here, soundGroup("other"))),
		errorOf(l.UpdateGroup(ctx, here, computeRef, GroupChange{})), l.DeleteQueue(ctx, here, batchRef),
	} {
		l.refuses(err, fault.KindConflict, "the cluster lab is UPDATING")
	}
	l.finish(c, err, nil)

	q, err := l.UpdateQueue(ctx, here, batchRef, QueueChange{GroupIDs: &[]string{}})
	l.refuses(errorOf(l.UpdateCluster(ctx, here, "lab", Change{})), fault.KindConflict, "queue batch is UPDATING")
	l.refuses(l.DeleteQueue(ctx, here, batchRef), fault.KindConflict, "queue batch is UPDATING")
	// The update may yet fail, and the queue would then have the group again.
	l.refuses(l.DeleteGroup(ctx, here, computeRef), fault.KindConflict, "the queue batch (UPDATING) uses")
	l.finish(q, err, nil)

	l.must(errors.Join(l.DeleteGroup(ctx, here, computeRef), l.DeleteGroup(ctx, here, computeRef)))
	l.refuses(errorOf(l.UpdateQueue(ctx, here, batchRef, QueueChange{GroupIDs: &[]string{l.group.ID}})), fault.KindConflict, "compute is DELETING")
}

func TestFailedUpdateRollsBack(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	resize := func(most int) (*Group, error) {
		return l.UpdateGroup(ctx, here, computeRef, GroupChange{Scaling: &Scaling{0, most}})
	}
	g, err := resize(32)
	l.finish(g, err, nil)
	g, err = resize(1)
	// Until the update has succeeded, the old maximum counts towards the cluster's size.
	l.refuses(errorOf(l.CreateGroup(ctx, here, soundGroup("other"))), fault.KindQuota, "up to 36 instances")
	l.finish(g, err, &ErrorInfo{"Code", "why"})
	if g = l.family().Groups[0]; g.Status != UpdateFailed || g.Spec.Scaling.Max != 32 || len(g.Errors) != 1 {
		t.Errorf("after the failure: %+v", g)
	}
	g, err = resize(1)
	l.finish(g, err, nil)
	if g = l.family().Groups[0]; g.Status != Active || g.Applied.Scaling.Max != 1 || g.Nodes != 32 || g.Errors != nil {
		t.Errorf("after the next update, with the surplus nodes yet to drain: %+v", g)
	}
}

func TestTokenIsSpentOnlyByASuccess(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	call := Call{here.Region, "one-token"}
	l.refuses(errorOf(l.CreateCluster(ctx, call, soundCluster("lab"))), fault.KindExists, "exists already")
	l.must(errorOf(l.CreateCluster(ctx, call, soundCluster("other"))))
	l.refuses(errorOf(l.CreateCluster(ctx, call, soundCluster("third"))), fault.KindConflict, "other parameters")
	l.must(l.DeleteQueue(ctx, call, batchRef)) // each operation has tokens of its own
	for _, token := range []string{"seven77", strings.Repeat("t", 101)} {
		l.refusesField(l.DeleteQueue(ctx, Call{here.Region, token}, batchRef), "clientToken")
	}
}

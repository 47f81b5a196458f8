package pcs

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/adopt"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

const (
	region   = account.DefaultRegion
	ami      = "ami-0123456789abcdef0"
	template = "lt-0123456789abcdef0"
	profile  = "arn:aws:iam::111122223333:instance-profile/AWSPCS-test"

	clusterType = string(cluster.KindCluster)
	groupType   = string(cluster.KindGroup)
	queueType   = string(cluster.KindQueue)
)

// lab has an active cluster "lab". There are no loops, so each operation ends as it begins.
type lab struct {
	*resource.Registry
	t        *testing.T
	db       *store.DB
	clusters *cluster.Service
	cluster  resource.Result
	// While held, operations stay under way. While failing, they fail.
	held, failing atomic.Bool
}

func newLab(t *testing.T) *lab {
	l, ctx := &lab{t: t}, t.Context()
	var err error
	l.db, err = store.Open(ctx, filepath.Join(t.TempDir(), "state.db"))
	l.must(err)
	t.Cleanup(func() { _ = l.db.Close() })
	for _, id := range []string{template, profile} {
		l.must(l.db.Update(ctx, func(tx *store.Tx) error { _, _, err := adopt.ID(tx, region, id); return err }))
	}
	types, err := instancetype.NewCatalog(nil)
	l.must(err)
	l.clusters = cluster.NewService(cluster.Options{
		DB: l.db, Types: types, Quotas: cluster.Quotas{ClustersPerRegion: 9, GroupsPerCluster: 9, QueuesPerCluster: 9}, Changed: l.reconcile,
		Hosts:    []cluster.Host{{Slurm: slurm.Host{Version: 2511, Cgroups: true}, Architecture: instancetype.X86_64, StockImage: ami}},
		HasImage: func(id string) (bool, error) { return id == ami, nil },
	})
	l.Registry = resource.NewRegistry(l.db, Types(l.clusters), nil)
	l.cluster = l.ok(l.Create(ctx, fresh(), clusterType, soundCluster(`"Name": "lab"`)))
	return l
}

func (l *lab) reconcile(clusterID string) {
	family, err := l.clusters.GetFamily(l.t.Context(), region, clusterID)
	if err != nil || l.held.Load() {
		return
	}
	var failure *cluster.ErrorInfo
	if l.failing.Load() {
		failure = &cluster.ErrorInfo{Code: "InvalidSlurmConfiguration", Message: "Slurm said no"}
	}
	for _, r := range family.InProgress() {
		if err := l.clusters.Finish(l.t.Context(), r.ID, failure); err != nil {
			l.t.Error(err)
		}
	}
}

func (l *lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *lab) ok(result resource.Result, err error) resource.Result {
	l.t.Helper()
	l.must(err)
	return result
}

func (l *lab) refuses(_ resource.Result, err error) func(fault.Kind, string) {
	return func(kind fault.Kind, words string) {
		l.t.Helper()
		if !fault.Is(err, kind) || !strings.Contains(err.Error(), words) {
			l.t.Errorf("got %v, want a fault of kind %d with %q", err, kind, words)
		}
	}
}

// has checks top-level properties. One that is null must be absent.
func (l *lab) has(result resource.Result, properties json.RawMessage) {
	l.t.Helper()
	got, err := schema.Decode(result.Properties)
	l.must(err)
	want, err := schema.Decode(properties)
	l.must(err)
	for name := range want {
		if fmt.Sprint(got[name]) != fmt.Sprint(want[name]) {
			l.t.Errorf("%s:\n got %v\nwant %v", name, got[name], want[name])
		}
	}
}

func (l *lab) group(name string) *cluster.Group {
	l.t.Helper()
	g, err := l.clusters.GetGroup(l.t.Context(), region, cluster.Child{Cluster: "lab", Identifier: name})
	l.must(err)
	return g
}

func fresh() resource.Call { return resource.Call{Region: region, Token: ids.Hex(8)} }

// with returns an object. Of two members with one name, the later counts.
func with(members ...string) json.RawMessage {
	return json.RawMessage("{" + strings.Join(members, ", ") + "}")
}

var subnets = `"SubnetIds": ["` + ec2.DefaultSubnets(region)[1].ID + `", "` + ec2.DefaultSubnets(region)[0].ID + `"]`

func soundCluster(more ...string) json.RawMessage {
	return with(append([]string{`"Size": "SMALL", "Scheduler": {"Type": "SLURM", "Version": "25.11"}, "Networking": {` + subnets + `}`}, more...)...)
}

func soundGroup(more ...string) json.RawMessage {
	return with(append([]string{`"Name": "compute", "ClusterId": "lab", "InstanceConfigs": [{"InstanceType": "c7a.large"}], "AmiId": "` + ami + `"`, subnets,
		`"ScalingConfiguration": {"MinInstanceCount": 0, "MaxInstanceCount": 2}, "IamInstanceProfileArn": "` + profile + `"`,
		`"CustomLaunchTemplate": {"TemplateId": "` + template + `", "Version": "1"}`}, more...)...)
}

func TestGroupReadsBackAsWrittenAndReturnsToDefaults(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	full := soundGroup(`"ClusterId": "`+l.cluster.Ref+`", "LaunchTemplateMode": "CUSTOM", "SecurityGroupIds": [], "SshKeyName": ""`,
		`"PurchaseOption": "CAPACITY_BLOCK", "SpotOptions": {"AllocationStrategy": "lowest-price"}, "Tags": {"b": "1", "a": ""}`,
		`"SlurmConfiguration": {"ScaleDownIdleTimeInSeconds": 5, "GresCustomSettings": [], "SlurmCustomSettings": [
			{"ParameterName": "Weight", "ParameterValue": "2"}, {"ParameterName": "RealMemory", "ParameterValue": "1000"}]}`,
		`"NodeLifecycleActions": {"Stages": {"NodeReady": [{"Name": "b", "ScriptSource": {"ScriptLocation": "s3://scripts/b"}, "Arguments": []},
			{"Name": "a", "ScriptSource": {"ScriptLocation": "s3://scripts/a"}, "Arguments": ["2", "1"], "OnError": "CONTINUE"}]}}`)
	made := l.ok(l.Create(ctx, fresh(), groupType, full))
	l.has(l.ok(l.Read(ctx, region, groupType, made.Identifier)), full)
	if g := l.group("compute"); made.Ref != g.ARN() || string(made.Attributes["Id"]) != `"`+g.ID+`"` || string(made.Attributes["ErrorInfo"]) != "[]" {
		t.Errorf("Ref is %s and the attributes are %s", made.Ref, made.Attributes)
	}
	if notices := strings.Join(made.Notices, "\n"); !strings.Contains(notices, "SpotOptions.AllocationStrategy has no effect") {
		t.Errorf("the notices are: %s", notices)
	}

	l.must(l.clusters.Tag(ctx, region, made.Identifier, map[string]string{"theirs": "x"}))
	plain := soundGroup(`"ClusterId": "` + l.cluster.Ref + `"`)
	l.has(l.ok(l.Update(ctx, fresh(), groupType, made.Identifier, full, plain)),
		with(`"PurchaseOption": "ONDEMAND", "SpotOptions": null, "SlurmConfiguration": null, "NodeLifecycleActions": null, "Tags": {"theirs": "x"}`))
	l.ok(l.Create(ctx, fresh(), groupType, soundGroup(`"Name": "plain"`)))
	if l.group("compute").Spec.Revision() != l.group("plain").Spec.Revision() {
		t.Error("a group whose properties were removed differs from one that never had them")
	}
}

func TestClusterReturnsToDefaultsAndKeepsItsVersion(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	plain := soundCluster(`"Name": "lab"`)
	full := soundCluster(`"Name": "lab", "SlurmConfiguration": {"ScaleDownIdleTimeInSeconds": 5, "SlurmRest": {"Mode": "STANDARD"},
		"Accounting": {"Mode": "STANDARD", "DefaultPurgeTimeInDays": 7}, "AuthKey": {"SecretArn": "a", "SecretVersion": "b"}}`)
	changed := l.ok(l.Update(ctx, fresh(), clusterType, l.cluster.Identifier, plain, full))
	for _, want := range []string{"AuthKey has no effect", "Networking.SubnetIds"} {
		if !strings.Contains(strings.Join(changed.Notices, "\n"), want) {
			t.Errorf("the notices lack %q: %q", want, changed.Notices)
		}
	}
	if string(changed.Properties) == string(l.cluster.Properties) {
		t.Error("the update changed nothing")
	}
	l.has(l.ok(l.Update(ctx, fresh(), clusterType, l.cluster.Identifier, full, plain)), l.cluster.Properties)
	older := soundCluster(`"Name": "lab", "Scheduler": {"Type": "SLURM", "Version": 24.11}`)
	l.refuses(l.Update(ctx, fresh(), clusterType, l.cluster.Identifier, plain, older))(fault.KindInvalid, "Scheduler.Version: must be one to three releases after")
}

func TestManagedGroupHasItsOwnKeyAndSecurityGroups(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	l.must(l.db.Update(ctx, func(tx *store.Tx) error {
		_, _, err := ec2.CreateKeyPair(tx, region, "mine", "ed25519", nil)
		return err
	}))
	group := ec2.DefaultSecurityGroupID(region)
	managed := func(more ...string) json.RawMessage {
		return soundGroup(append([]string{`"LaunchTemplateMode": "MANAGED", "CustomLaunchTemplate": null, "SecurityGroupIds": ["` + group + `"]`}, more...)...)
	}
	last := managed(`"SshKeyName": "mine"`)
	made := l.ok(l.Create(ctx, fresh(), groupType, last))
	l.has(made, last)
	if g := l.group("compute"); g.Compute().KeyName != "mine" || fmt.Sprint(g.Compute().SecurityGroupIDs) != "["+group+"]" || g.Applied.Launch.PublicKey == "" {
		t.Errorf("instances are launched with %+v", g.Compute())
	}
	for _, step := range []struct {
		properties    json.RawMessage
		replacesNodes bool
	}{
		{managed(`"SshKeyName": "mine", "ScalingConfiguration": {"MinInstanceCount": 1, "MaxInstanceCount": 1}`), false},
		{managed(), true}, {soundGroup(), true}, {managed(), true},
	} {
		before := l.group("compute").Applied.Revision()
		l.has(l.ok(l.Update(ctx, fresh(), groupType, made.Identifier, last, step.properties)), step.properties)
		if last = step.properties; (l.group("compute").Applied.Revision() != before) != step.replacesNodes {
			t.Errorf("replacing nodes should be %v for %s", step.replacesNodes, last)
		}
	}
	if key := l.group("compute").Applied.Launch.PublicKey; key != "" {
		t.Errorf("the removed key is still given to nodes: %s", key)
	}
	for more, want := range map[string]string{
		`"SshKeyName": "lost"`:                          "SshKeyName: ",
		`"SecurityGroupIds": ["sg-00000000"]`:           "SecurityGroupIds: the security group",
		`"SecurityGroupIds": []`:                        "MANAGED needs SecurityGroupIds",
		`"AmiId": null`:                                 "MANAGED needs AmiId",
		`"CustomLaunchTemplate": {"TemplateId": "lt-"}`: "CustomLaunchTemplate: cannot go with",
		`"LaunchTemplateMode": null`:                    "CustomLaunchTemplate is missing",
	} {
		l.refuses(l.Update(ctx, fresh(), groupType, made.Identifier, last, managed(more)))(fault.KindInvalid, want)
	}
}

func TestErrorsNamePropertiesAsTemplatesDo(t *testing.T) {
	l := newLab(t)
	for more, want := range map[string]string{
		`"CustomLaunchTemplate": {"TemplateId": "lt-00000000"}`:                  "CustomLaunchTemplate.TemplateId: ",
		`"InstanceConfigs": [{"InstanceType": "maxInstanceCount"}]`:              `InstanceConfigs[0].InstanceType: "maxInstanceCount" is not`,
		`"ScalingConfiguration": {"MinInstanceCount": 3, "MaxInstanceCount": 2}`: "ScalingConfiguration.MinInstanceCount: is 3, above the MaxInstanceCount",
		`"Tags": {"muster:script-timeout": "soon"}`:                              "Tags.muster:script-timeout: ",
		`"ClusterId": "arn:aws:pcs:eu-west-1:000000000000:cluster/pcs_1"`:        "ClusterId: ",
		`"ClusterId": "a b"`: "ClusterId: ",
	} {
		l.refuses(l.Create(t.Context(), fresh(), groupType, soundGroup(more)))(fault.KindInvalid, want)
	}
	l.refuses(l.Create(t.Context(), fresh(), groupType, soundGroup(`"ClusterId": "other"`)))(fault.KindNotFound, "ClusterId: there is no cluster other")
}

func TestInterruptedCreateCarriesOn(t *testing.T) {
	l := newLab(t)
	l.held.Store(true)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	call := resource.Call{Region: region, Token: "1", StackName: "stack", LogicalID: "AVeryLongLogicalIdForAQueue"}
	left, err := l.Create(ended, call, queueType, with(`"ClusterId": "lab"`))
	if err == nil || left.Identifier == "" {
		t.Fatalf("a cancelled create gave %q and %v", left.Identifier, err)
	}
	l.held.Store(false)
	made := l.ok(l.Create(t.Context(), call, queueType, with(`"ClusterId": "lab"`)))
	if listed, err := l.List(t.Context(), region, queueType, with(`"ClusterId": "lab"`)); len(listed) != 1 || listed[0] != left.Identifier || made.Ref != listed[0] {
		t.Errorf("the queues are %q (%v), want only %s", listed, err, left.Identifier)
	}
}

func TestFailuresLeaveWhatCanBeUndone(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	made := l.ok(l.Create(ctx, fresh(), groupType, soundGroup()))
	l.failing.Store(true)
	left, err := l.Create(ctx, fresh(), queueType, with(`"ClusterId": "lab"`))
	l.refuses(left, err)(fault.KindConflict, "CREATE_FAILED: InvalidSlurmConfiguration: Slurm said no")
	attempted := soundGroup(`"PurchaseOption": "SPOT", "Tags": {"a": "b"}`)
	l.refuses(l.Update(ctx, fresh(), groupType, made.Identifier, soundGroup(), attempted))(fault.KindConflict, "UPDATE_FAILED")
	l.has(l.ok(l.Read(ctx, region, groupType, made.Identifier)), with(`"PurchaseOption": "ONDEMAND", "Tags": null`))

	l.failing.Store(false)
	l.has(l.ok(l.Update(ctx, fresh(), groupType, made.Identifier, attempted, soundGroup())), with(`"Status": "ACTIVE"`))
	l.refuses(left, l.Delete(ctx, fresh(), clusterType, l.cluster.Identifier, nil))(fault.KindConflict, "still has: queue")
	for range 2 {
		l.must(l.Delete(ctx, fresh(), queueType, left.Identifier, nil))
	}
	l.refuses(l.Read(ctx, region, queueType, left.Identifier))(fault.KindNotFound, left.Identifier)
	l.refuses(l.Read(ctx, region, queueType, made.Identifier))(fault.KindNotFound, made.Identifier)
}

func TestClusterAndMembersTakeTurns(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	l.held.Store(true)
	var all sync.WaitGroup
	check := func(_ resource.Result, err error) {
		if err != nil {
			t.Error(err)
		}
	}
	all.Go(func() {
		slower := soundCluster(`"Name": "lab", "SlurmConfiguration": {"ScaleDownIdleTimeInSeconds": 5}`)
		check(l.Update(ctx, fresh(), clusterType, l.cluster.Identifier, soundCluster(`"Name": "lab"`), slower))
	})
	for range 4 {
		all.Go(func() { check(l.Create(ctx, fresh(), groupType, soundGroup(`"Name": null`))) })
	}
	done := make(chan struct{})
	go func() { all.Wait(); close(done) }()
	// Each operation stays under way for long enough that the others are refused many times.
	for {
		select {
		case <-done:
			return
		case <-time.After(200 * time.Millisecond):
			family, err := l.clusters.GetFamily(ctx, region, "lab")
			l.must(err)
			for _, r := range family.InProgress() {
				l.must(l.clusters.Finish(ctx, r.ID, nil))
			}
		}
	}
}

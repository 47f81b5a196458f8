package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/test/rig"
)

const faultsPerUpdate = 5

// changes makes API calls throughout the faults, and knows what the server has acknowledged.
type changes struct {
	*site
	random *rand.Rand
	broken rig.Action

	groups             []group
	maxMinutes         int
	updates, rollbacks int
	rollingBack        bool // the last update was a bad one
	parameters         []string
}

func newChanges(s *site, random *rand.Rand) *changes {
	return &changes{site: s, random: random, groups: slices.Clone(firstGroups), broken: s.Script("broken", "exit 1", "")}
}

func (c *changes) keepUpdating(ticks <-chan int, faultsOver <-chan struct{}) {
	steps := []func(){c.newTemplate, c.newCounts, c.newQueueSetting, c.newTemplate, c.newCounts, c.newQueueSetting, c.brokenScript}
	for number := range ticks {
		// An update that is still under way when the next is due takes its turn too.
		if number%faultsPerUpdate == 2 && len(ticks) < faultsPerUpdate {
			c.rollingBack = false
			steps[c.updates%len(steps)]()
			c.updates++
			c.awaitEffect(faultsOver)
		}
	}
}

// awaitEffect sets no deadline while the faults go on, since they may hold an update up for as long as they last.
func (c *changes) awaitEffect(faultsOver <-chan struct{}) {
	for c.difference() != "" {
		select {
		case <-faultsOver:
			c.until("the cluster to be as it was told", c.difference)
			return
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// acknowledged repeats a call, with one client token, until the server has taken it.
func (c *changes) acknowledged(what string, call func(token *string) error) {
	token := ids.Lower(20)
	c.until("the server to take "+what, func() string {
		if err := call(&token); err != nil {
			return err.Error()
		}
		return ""
	})
	c.note("acknowledged: %s", what)
}

func (c *changes) updateGroup(g *group, what string, in pcs.UpdateComputeNodeGroupInput) {
	c.acknowledged(what+" for "+g.name, func(token *string) error {
		in.ClusterIdentifier, in.ComputeNodeGroupIdentifier, in.ClientToken = &c.Name, &g.name, token
		_, err := c.PCS().UpdateComputeNodeGroup(c.t.Context(), &in)
		return err
	})
}

func (c *changes) newTemplate() {
	g := &c.groups[c.random.IntN(2)]
	g.version++
	c.updateGroup(g, fmt.Sprint("template version ", g.version), pcs.UpdateComputeNodeGroupInput{
		CustomLaunchTemplate: &types.CustomLaunchTemplate{Id: new(rig.Template), Version: new(strconv.Itoa(g.version))},
	})
}

func (c *changes) newCounts() {
	n := c.random.IntN(2)
	g := &c.groups[n]
	g.least, g.most = c.random.Int32N(3), firstGroups[n].most-4+c.random.Int32N(7)
	c.updateGroup(g, fmt.Sprintf("counts of %d to %d", g.least, g.most), pcs.UpdateComputeNodeGroupInput{ScalingConfiguration: rig.Scaling(g.least, g.most)})
}

func (c *changes) newQueueSetting() {
	c.maxMinutes = 60 + c.updates%600
	setting := fmt.Sprint("MaxTime=", c.maxMinutes)
	c.acknowledged(setting+" for spare", func(token *string) error {
		_, err := c.PCS().UpdateQueue(c.t.Context(), &pcs.UpdateQueueInput{
			ClusterIdentifier: &c.Name, QueueIdentifier: new("spare"), ClientToken: token,
			SlurmConfiguration: &types.UpdateQueueSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings(setting)},
		})
		return err
	})
}

// brokenScript makes an update that must be rolled back. A static node makes sure that it is tried.
func (c *changes) brokenScript() {
	g := &c.groups[0]
	g.least = 2
	c.updateGroup(g, "a script that fails", pcs.UpdateComputeNodeGroupInput{
		ScalingConfiguration: rig.Scaling(g.least, g.most),
		NodeLifecycleActions: &types.UpdateNodeLifecycleActionsRequest{Stages: &types.NodeLifecycleStages{NodeBootstrapped: []rig.Action{c.broken}}},
	})
	c.rollbacks++
	c.rollingBack = true
}

// difference says how the groups and the queue differ from what has been acknowledged, or returns "".
func (c *changes) difference() string {
	for i, want := range c.groups {
		out, err := c.PCS().GetComputeNodeGroup(c.t.Context(), &pcs.GetComputeNodeGroupInput{ClusterIdentifier: &c.Name, ComputeNodeGroupIdentifier: &want.name})
		if err != nil {
			return err.Error()
		}
		g := out.ComputeNodeGroup
		got := group{name: want.name, least: g.ScalingConfiguration.MinInstanceCount, most: g.ScalingConfiguration.MaxInstanceCount}
		got.version, _ = strconv.Atoi(*g.CustomLaunchTemplate.Version) // anything else differs
		// A rollback goes to the last template with which a node came up. In a shortage, none may have with the latest.
		if g.Status == types.ComputeNodeGroupStatusUpdateFailed && c.rollingBack && got.version < want.version {
			want.version, c.groups[i].version = got.version, got.version
		}
		if got != want || g.NodeLifecycleActions != nil || g.Status == types.ComputeNodeGroupStatusUpdating {
			return fmt.Sprintf("%+v is %s, and has a script: %t; want %+v without one%s", got, g.Status, g.NodeLifecycleActions != nil, want, errorsIn(g.ErrorInfo))
		}
	}
	out, err := c.PCS().GetQueue(c.t.Context(), &pcs.GetQueueInput{ClusterIdentifier: &c.Name, QueueIdentifier: new("spare")})
	if err != nil {
		return err.Error()
	}
	if out.Queue.Status == types.QueueStatusUpdateFailed {
		c.t.Fatalf("a sound update of the queue spare failed%s", errorsIn(out.Queue.ErrorInfo))
	}
	want := "infinite"
	if c.maxMinutes > 0 {
		want = fmt.Sprintf("%d:%02d:00", c.maxMinutes/60, c.maxMinutes%60)
	}
	if got := c.slurm("sinfo", "--noheader", "--partition", "spare", "--format", "%l"); out.Queue.Status != types.QueueStatusActive || got.Stdout != want {
		return fmt.Sprintf("the queue spare is %s with a time limit of %s%s, want %s%s", out.Queue.Status, got.Stdout, got.Stderr, want, errorsIn(out.Queue.ErrorInfo))
	}
	return ""
}

func errorsIn(all []types.ErrorInfo) (text string) {
	for _, info := range all {
		text += "; " + *info.Code + ": " + *info.Message
	}
	return text
}

// keepWriting stores parameters, often enough that some are under way when the server is killed.
func (c *changes) keepWriting(stop <-chan struct{}) {
	client := ssm.NewFromConfig(c.Config())
	for n := 0; ; n++ {
		select {
		case <-stop:
			return
		case <-time.After(100 * time.Millisecond):
		}
		name := fmt.Sprint("/chaos/", n)
		if _, err := client.PutParameter(c.t.Context(), &ssm.PutParameterInput{Name: &name, Value: &name, Type: ssmtypes.ParameterTypeString}); err == nil {
			c.parameters = append(c.parameters, name)
		}
	}
}

func (c *changes) checkAll() (report string) {
	if difference := c.difference(); difference != "" {
		c.t.Fatalf("an acknowledged update was lost: %s", difference)
	}
	if len(c.parameters) == 0 {
		c.t.Fatal("the server acknowledged no write")
	}
	client := ssm.NewFromConfig(c.Config())
	for _, name := range c.parameters {
		if out, err := client.GetParameter(c.t.Context(), &ssm.GetParameterInput{Name: &name}); err != nil || *out.Parameter.Value != name {
			c.t.Fatalf("the acknowledged parameter %s was lost: %v", name, err)
		}
	}
	return fmt.Sprintf("All %d updates took effect (%d of them bad ones, which were rolled back), and all %d other acknowledged writes are there.",
		c.updates, c.rollbacks, len(c.parameters))
}

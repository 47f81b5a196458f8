package e2e

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/test/rig"
)

// A node costs a dollar a second, so a microsecond of its life is a unit of cost.Money.
const dearNodes = `
instanceTypes: [{name: c7a.large, pricePerHour: 3600}]
users: [{name: ada, uid: 2001}, {name: bob, uid: 2002}]
`

func costsBy(c *rig.Cluster, by string, flags ...string) (report history.CostReport) {
	c.JSON(&report, append([]string{"cost", c.Name, "--by", by}, flags...)...)
	return report
}

func costOfUser(report history.CostReport, user string) cost.Money {
	if i := slices.IndexFunc(report.Rows, func(row history.CostRow) bool { return row.User == user }); i >= 0 {
		return report.Rows[i].Total
	}
	return 0
}

func untilMentions(t *testing.T, what, part string, get func() string) {
	t.Helper()
	rig.Until(t, fmt.Sprintf("%s to have %q", what, part), func() string {
		if text := get(); !strings.Contains(text, part) {
			return "only: " + text
		}
		return ""
	})
}

func TestCostsBudgetsAndMetrics(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, dearNodes).Elastic("bill", 0, 2)
	as := func(user string, command ...string) string {
		return c.Run(append([]string{"exec", c.Name, "--user", user, "--"}, command...)...)
	}
	const wait = "until [ -e release ]; do sleep 0.2; done"
	const formula = "=SUM(A1)\x1b[2J\n,\"x\""
	adas := as("ada", "sbatch", "--parsable", "-w", "compute-1", "-J", formula, "--wrap", wait)
	bobs := as("bob", "sbatch", "--parsable", "-w", "compute-1", "-J", "@plain", "--wrap", wait)
	rig.Until(t, "both users to pay for jobs that still run", func() string {
		if report := costsBy(c, "user"); min(costOfUser(report, "ada"), costOfUser(report, "bob")) < cost.Dollar {
			return fmt.Sprint(report)
		}
		return ""
	})

	group, err := c.PCS().GetComputeNodeGroup(t.Context(), &pcs.GetComputeNodeGroupInput{ClusterIdentifier: &c.Name, ComputeNodeGroupIdentifier: new("compute")})
	c.Check(err)
	whole, err := c.PCS().GetCluster(t.Context(), &pcs.GetClusterInput{ClusterIdentifier: &c.Name})
	c.Check(err)
	setBudget := func(arn *string, value string) error {
		_, err := c.PCS().TagResource(t.Context(), &pcs.TagResourceInput{ResourceArn: arn, Tags: map[string]string{"muster:budget": value}})
		return err
	}
	contains(t, fmt.Sprint(setBudget(whole.Cluster.Arn, "5/fortnight")), "tags.muster:budget", "such as 500 or 12.50/day")
	c.Check(setBudget(group.ComputeNodeGroup.Arn, "1"))
	contains(t, c.Run("status"), "the group compute has spent", "of $1.00, so it launches no node")
	next := c.Sh("sbatch --parsable --exclusive --wrap true")
	why := func() string { return c.Run("why", c.Name, next) }
	untilMentions(t, "muster why", "the group compute has spent its budget of $1.00", why)

	t.Run("metrics", func(t *testing.T) { checkLiveMetrics(t, c) })

	// The cluster's own budget holds too, and holds from a new server's first moment.
	c.Check(setBudget(whole.Cluster.Arn, "0/month"))
	c.Check(setBudget(group.ComputeNodeGroup.Arn, "1000000"))
	c.Kill()
	c.Up()
	contains(t, c.Run("cost"), "the cluster bill has spent", "of $0.00 a month, so it launches no node")
	untilMentions(t, "muster why", "has spent its budget", why)
	equal(t, "instances at the cap", len(c.Nodes("--all")), 1)
	c.Check(setBudget(whole.Cluster.Arn, "1000000/month"))
	c.UntilSh("squeue -h -t all -o '%T %N' -j "+next, "COMPLETED compute-2")

	as("ada", "touch", "release")
	as("bob", "touch", "release")
	c.UntilSh(rig.JobOutcome(adas)+";"+rig.JobOutcome(bobs), "COMPLETED 0\nCOMPLETED 0")
	_, err = c.PCS().UpdateCluster(t.Context(), &pcs.UpdateClusterInput{
		ClusterIdentifier: &c.Name, SlurmConfiguration: &types.UpdateClusterSlurmConfigurationRequest{ScaleDownIdleTimeInSeconds: new(int32(1))},
	})
	c.Check(err)
	c.UntilRunning()

	var lifetimes cost.Money
	nodes := c.Nodes("--all")
	for _, node := range nodes {
		lifetimes += cost.Money(node.EndedAt.Sub(node.LaunchedAt).Microseconds())
	}
	for _, by := range history.Dimensions {
		var sum cost.Breakdown
		report := costsBy(c, string(by))
		for _, row := range report.Rows {
			sum.Add(row.Breakdown)
		}
		equal(t, "the sum of the rows by "+string(by), sum, report.Total)
		equal(t, "jobs, boot and idle by "+string(by), sum.Jobs+sum.Boot+sum.Idle, lifetimes)
	}
	users, shared := costsBy(c, "user"), costsBy(c, "instance").Rows[0]
	equal(t, "the dearest instance", shared.InstanceID, nodes[0].InstanceID)
	equal(t, "the two users' costs with the node's boot and idle time", costOfUser(users, "ada")+costOfUser(users, "bob")+shared.Boot+shared.Idle,
		cost.Money(nodes[0].EndedAt.Sub(nodes[0].LaunchedAt).Microseconds()))
	equal(t, "whether each paid for half the node at most", max(costOfUser(users, "ada"), costOfUser(users, "bob")) <= (shared.Total-shared.Boot)/2, true)
	middle := nodes[1].LaunchedAt.Format(time.RFC3339Nano)
	equal(t, "two periods", costsBy(c, "job", "--until", middle).Total.Total+costsBy(c, "job", "--since", middle).Total.Total, lifetimes)

	table := c.Run("cost", "--by", "job")
	contains(t, table, `=SUM(A1) [2J ,"x"`, "(boot and idle)", "Total")
	cells, err := csv.NewReader(strings.NewReader(c.Run("cost", "--by", "job", "--csv"))).ReadAll()
	c.Check(err)
	contains(t, fmt.Sprint(cells), adas+` '=SUM(A1) [2J ,"x" ada batch`, bobs+" '@plain bob batch")
	fails(t, c.Try("", "cost", "--by", "colour"), "by", "cluster, group, instance, queue, user, job")
	fails(t, c.Try("", "cost", "--since", "yesterday"), "--since", "7d")
	fails(t, c.Try("", "cost", "bil"), "no cluster", "bill")
}

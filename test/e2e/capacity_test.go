package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/test/rig"
)

const capacityPools = `
instanceTypes:
  - name: m7a.large
    pools:
      - {zone: us-east-1b, capacity: 1, spotPricePerHour: 0.01}
`

func TestLaunchesFindCapacity(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, capacityPools).CreateCluster("pools")
	subnetB := ec2.DefaultSubnets(account.DefaultRegion)[1].ID
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 5, func(in *pcs.CreateComputeNodeGroupInput) {
		in.InstanceConfigs = []types.InstanceConfig{{InstanceType: new("m7a.large")}, {InstanceType: new("c7a.large")}}
		in.SubnetIds, in.PurchaseOption = []string{rig.Subnet, subnetB}, types.PurchaseOptionSpot
		in.SpotOptions = &types.SpotOptions{AllocationStrategy: types.SpotAllocationStrategyLowestPrice}
	}))
	const askMetadata = `srun -w %s sh -c 'at=http://127.0.0.1:169/latest; token=$(curl -fsX PUT -H "X-aws-ec2-metadata-token-ttl-seconds: 60" $at/api/token)
		for item in instance-type placement/availability-zone instance-life-cycle; do curl -fsH "X-aws-ec2-metadata-token: $token" $at/meta-data/$item; echo; done' | xargs`
	placeOf := func(node string) string { return c.Sh(fmt.Sprintf(askMetadata, node)) }

	equal(t, "the cheapest pool", placeOf("compute-1"), "m7a.large us-east-1b spot")
	equal(t, "the next, once that is full", placeOf("compute-2"), "c7a.large us-east-1a spot")
	nodes := c.Nodes()
	equal(t, "the prices", fmt.Sprint(nodes[0].PricePerHour, nodes[1].PricePerHour), "0.01 0.041056")

	c.Run("inject", "pools", "no-capacity", "compute", "--for", "1h", "--subnet", rig.Subnet)
	equal(t, "the place with one subnet short", placeOf("compute-3"), "c7a.large us-east-1b spot")

	contains(t, c.Run("inject", "pools", "no-capacity", "compute", "--for", "1h", "--room", "3"), "leaves room for 3")
	c.Kill()
	c.Up()
	contains(t, strings.Join(c.Resource("compute").Notices, "\n"), "leaves room for 3", "no room in "+rig.Subnet)
	job := c.Sh("sbatch --parsable -w compute-4 --wrap true")
	c.UntilSh("sinfo -h -n compute-4 -o %E | grep -o 'leaves room for 3'; squeue -h -j "+job+" -o %T", "leaves room for 3\nPENDING")
	c.Sh("scancel " + job)
	equal(t, "containers", len(c.Agents()), 2+3)
	contains(t, c.Run("inject", "pools", "no-capacity", "compute", "--lift"), "Lifted 2")
	c.UntilSh("sinfo -h -n compute-5 -o %T", "idle~")
	equal(t, "the place once capacity is back", placeOf("compute-5"), "c7a.large us-east-1a spot")

	held := c.Hold("-w compute-2")
	var failure client.NodeFault
	c.JSON(&failure, "inject", "pools", "node-failure", "compute-2")
	equal(t, "the instance that failed", failure.InstanceID, nodes[1].InstanceID)
	c.UntilSh("squeue -h -j "+held+" -O restartcnt | xargs", "1")
	c.UntilLogged(failure.InstanceID, "UNHEALTHY_NODE")

	var interruption client.NodeFault
	c.JSON(&interruption, "inject", "pools", "spot-interruption", "compute-1", "--notice", "1h")
	c.Run("inject", "pools", "spot-interruption", "compute-3", "--notice", "0s")
	equal(t, "the stored notice", c.Nodes("--all")[0].InterruptAt, interruption.At)

	for arguments, words := range map[string]string{
		"node-failur compute-1":                           "did you mean node-failure",
		"node-failure compute-9":                          "muster nodes pools",
		"node-failure compute-1 --for 5s":                 "--for is for no-capacity",
		"spot-interruption controller":                    "not a node of a group",
		"spot-interruption compute-1 --notice -1s":        "from 0s to 1h",
		"no-capacity compute":                             "needs --for",
		"no-capacity compute --lift --for 5s":             "cannot go with",
		"no-capacity compute --for 5s --room -1":          "room: must be 0 or more",
		"no-capacity compute --for 5s --instance-type t2": "it has m7a.large, c7a.large",
		"no-capacity computer --for 5s":                   "no compute node group",
	} {
		fails(t, c.Try("", append([]string{"inject", "pools"}, strings.Fields(arguments)...)...), words)
	}
}

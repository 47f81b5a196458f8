package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/test/rig"
)

func TestCostsStopWhenAnInstanceDoes(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, dearNodes).Elastic("meter", 0, 1)
	// Each way of ending the node returns with no server running.
	for _, end := range []struct {
		how    string
		act    func()
		reason cluster.Reason
		detail string
	}{
		{"muster down", func() { c.Run("down") }, cluster.ExternallyTerminated, "stopped"},
		{"a crash of the host", func() { crashHost(c.Muster) }, cluster.UnhealthyNode, "while no server ran"},
		{"a death with no server", func() {
			c.Kill()
			c.Check(syscall.Kill(c.Agents()["compute-1"][0], syscall.SIGKILL))
		}, cluster.UnhealthyNode, "ended with status"},
	} {
		c.UntilSh("srun hostname 2>/dev/null", "compute-1")
		c.UntilRunning("compute-1")
		instanceID, alive := c.Nodes()[0].InstanceID, time.Now()
		end.act()
		dead := time.Now()
		time.Sleep(time.Second) // the time that must not be paid for
		c.Up()
		c.UntilRunning()

		var lifetimes cost.Money
		for _, node := range c.Nodes("--all") {
			lifetimes += cost.Money(node.EndedAt.Sub(node.LaunchedAt).Microseconds())
			if node.InstanceID != instanceID {
				continue
			}
			if late := node.EndedAt.Sub(dead); late > 500*time.Millisecond || node.EndedAt.Before(alive.Add(-10*time.Second)) {
				t.Errorf("after %s, the node is said to have ended %s after it did", end.how, late)
			}
			equal(t, "the reason after "+end.how, node.Reason, end.reason)
			contains(t, node.Detail, end.detail)
		}
		if difference := costsBy(c, "cluster").Total.Total - lifetimes; difference < -10 || difference > 10 {
			t.Errorf("after %s, the cost is %d millionths of a dollar from the nodes' lifetimes", end.how, difference)
		}
	}
}

func TestAJobPaysForItsLargestShare(t *testing.T) {
	t.Parallel()
	// Slurm has 95% of the memory, which is 1,900 MiB.
	c := rig.Start(t, "instanceTypes: [{name: lab.gpu, vcpus: 8, memoryMiB: 2000, gpus: 4, pricePerHour: 3600}]").CreateCluster("share")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 4, 4, func(in *pcs.CreateComputeNodeGroupInput) {
		in.InstanceConfigs = []types.InstanceConfig{{InstanceType: new("lab.gpu")}}
	}))
	c.UntilRunning("compute-1", "compute-2", "compute-3", "compute-4")
	for _, flags := range []string{
		"-J plain -w compute-1", "-J some-gpus -w compute-1 --gpus-per-task=1 -n2",
		"-J memory -w compute-2 --mem=1900", "-J gpus -w compute-3 --gpus=4",
		"-J crowded-a -w compute-4 --gres=gpu:4", "-J crowded-b -w compute-4 --mem=1900",
	} {
		c.Hold(flags)
	}
	// The period is one second in which every job ran, so a whole node is a dollar.
	second := time.Now().UTC().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(second.Add(time.Second)))
	shares := func() string {
		paid := map[string]float64{}
		for _, row := range costsBy(c, "job", "--since", second.Format(time.RFC3339), "--until", second.Add(time.Second).Format(time.RFC3339)).Rows {
			paid[row.JobName] = float64(row.Jobs) / float64(cost.Dollar)
		}
		return fmt.Sprint(paid)
	}
	const want = "map[:0 crowded-a:0.5 crowded-b:0.5 gpus:1 memory:1 plain:0.125 some-gpus:0.5]"
	equal(t, "the shares of running jobs", shares(), want)
	c.Sh("for id in $(squeue -h -o %i); do touch release-$id; done")
	c.UntilSh("squeue -h | wc -l", "0")
	equal(t, "the shares of finished jobs", shares(), want)
}

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

// killServerWhen kills the server, and starts another, once the cluster's history has an instance that matches.
func killServerWhen(t *testing.T, c *rig.Cluster, what string, match func(client.Node) bool) {
	t.Helper()
	rig.Until(t, what, func() string {
		if nodes := c.Nodes("--all"); !slices.ContainsFunc(nodes, match) {
			return fmt.Sprintf("%+v", nodes)
		}
		return ""
	})
	c.Kill()
	c.Up()
}

func TestRollingUpdateSparesItsJobThroughRestarts(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("rolling")
	generation := func(name string) *types.CustomLaunchTemplate {
		in := c.GroupInput("compute", 0, 0)
		c.UserData("#!/bin/sh\necho " + name + " > /etc/generation")(in)
		return in.CustomLaunchTemplate
	}
	old := generation("old")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 3, 3, func(in *pcs.CreateComputeNodeGroupInput) { in.CustomLaunchTemplate = old }))
	c.UntilRunning("compute-1", "compute-2", "compute-3")
	long := c.Hold("-w compute-1") // it leaves a core free, which no later job may get

	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{CustomLaunchTemplate: old})
	equal(t, "states after an update that changes nothing", c.Sh("sinfo -h -N -o %T | xargs"), "mixed idle idle")

	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{CustomLaunchTemplate: generation("new"), ScalingConfiguration: rig.Scaling(2, 2)})
	c.Kill()
	c.Up()
	c.Sh("sbatch -Q --array 1-4 -o later-%a --wrap 'cat /etc/generation'")
	equal(t, "the busy node", c.Sh("sinfo -h -n compute-1 -o %T"), "draining")
	killServerWhen(t, c, "an old node to be ending", func(n client.Node) bool { return !n.State.Before(cluster.Terminating) })
	first := c.Nodes("--all")[:3]
	isNew := func(n client.Node) bool {
		return !slices.ContainsFunc(first, func(old client.Node) bool { return old.InstanceID == n.InstanceID })
	}
	killServerWhen(t, c, "a new node's launch", isNew)
	c.UntilSh("cat later-* | xargs", "new new new new")

	c.Release(long)
	killServerWhen(t, c, "the last old node to be ending", func(n client.Node) bool { return n.Name == "compute-1" && !n.State.Before(cluster.Terminating) })
	c.UntilSh("sinfo -h -N -o '%N %T' | xargs", "compute-1 idle compute-2 idle")
	c.UntilRunning("compute-1", "compute-2")
	equal(t, "generations", c.Sh("srun -N2 cat /etc/generation | xargs"), "new new")
	var history []string
	for _, n := range c.Nodes("--all") {
		if n.State == cluster.Terminated {
			history = append(history, n.Name+" "+string(n.Reason))
		}
	}
	slices.Sort(history)
	equal(t, "instances ended", strings.Join(history, ", "), "compute-1 REPLACEMENT_REQUESTED, compute-2 REPLACEMENT_REQUESTED, compute-3 NODE_GROUP_UPDATE")
}

// Slurm's commands on the controller are wrapped here, to fail in the ways that the real ones do.
func TestScaleInEndsNoBusyNodeWhileSlurmMisbehaves(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("deaf", 0, 2)
	job := c.Hold("-N2 --exclusive")
	c.UntilRunning("compute-1", "compute-2")
	before := fmt.Sprint(c.Agents()["compute-1"], c.Agents()["compute-2"])
	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{ScalingConfiguration: rig.Scaling(0, 0)})
	equal(t, "state", c.Sh("sinfo -h -o %T"), "draining")

	for name, answer := range map[string]string{
		"nothing":      `exit 0`,
		"empty lists":  `echo '{"nodes":[],"jobs":[],"errors":[]}'`,
		"an error":     `echo '{"nodes":[],"jobs":[],"errors":[{"error":"Unable to contact slurm controller"}]}'`,
		"half a reply": `/usr/bin/scontrol "$@" | head -c 1500`,
	} {
		c.RootSh("controller", fmt.Sprintf("cat > /tmp/wrapper <<'END'\n#!/bin/sh\necho %s >> /tmp/asked\n%s\nEND\nchmod +x /tmp/wrapper; mv /tmp/wrapper /usr/local/bin/scontrol", name, answer))
		c.RootSh("controller", fmt.Sprintf(`until [ "$(grep -sc '%s' /tmp/asked)" -ge 2 ] 2>/dev/null; do /etc/slurm/hooks/resume ''; sleep 0.2; done`, name))
	}
	c.RootSh("controller", "rm /usr/local/bin/scontrol; kill -STOP $(pgrep -o slurmctld)")
	rig.Until(t, "a command to time out", func() string {
		text, err := os.ReadFile(statedir.Dir(c.Home).LogPath())
		c.Check(err)
		if log := string(text); !strings.Contains(log, "timed out") && !strings.Contains(log, "deadline exceeded") {
			return log[max(0, len(log)-500):]
		}
		return ""
	})
	equal(t, "the nodes' agents", fmt.Sprint(c.Agents()["compute-1"], c.Agents()["compute-2"]), before)
	c.RootSh("controller", "kill -CONT $(pgrep -o slurmctld)")

	c.Release(job)
	c.UntilRunning()
	c.UntilSh("sinfo -h -N", "")
}

func TestDeleteDuringScaleUpOutlastsARestart(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("brief")
	slow := c.Script("slow", `case $(hostname) in *-[12]) ;; *) sleep infinity ;; esac`, "")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 6, rig.Stages([]rig.Action{slow}, nil)))
	c.Sh("sbatch -Q --array 1-6 --exclusive --wrap 'sleep infinity'")
	killServerWhen(t, c, "a launch", func(client.Node) bool { return true })

	// As on AWS, each must be gone before what it rests on can be deleted.
	ctx, client := t.Context(), c.PCS()
	_, err := client.DeleteQueue(ctx, &pcs.DeleteQueueInput{ClusterIdentifier: &c.Name, QueueIdentifier: new("batch")})
	c.Check(err)
	c.Await("batch", "GONE")
	_, err = client.DeleteComputeNodeGroup(ctx, &pcs.DeleteComputeNodeGroupInput{ClusterIdentifier: &c.Name, ComputeNodeGroupIdentifier: new("compute")})
	c.Check(err)
	c.Kill()
	c.Up()
	c.Await("compute", "GONE")
	equal(t, "instances on the host", len(c.Agents()), 2)
	equal(t, "what Slurm has left", c.Sh("squeue -h; sinfo -h -N"), "")

	_, err = c.PCS().DeleteCluster(ctx, &pcs.DeleteClusterInput{ClusterIdentifier: &c.Name})
	c.Check(err)
	c.Kill()
	c.Up()
	c.Await(c.Name, "GONE")
	equal(t, "processes besides the supervisor", len(c.Processes()), 1)
}

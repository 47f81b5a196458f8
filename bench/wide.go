package main

import (
	"flag"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/test/rig"
)

const wideNodes = 64

var scaleNodes = flag.Int("nodes", 256, "how many nodes the measure \"scale\" starts, 512 at most")

func medium(in *pcs.CreateClusterInput) { in.Size = types.SizeMedium }

func (b *bench) measureWideJob() {
	c := rig.Start(b, "").CreateCluster("wide", medium, rig.IdleFor(1))
	c.CreateQueue("warm", nil, c.CreateGroup("warm", 1, 1))
	c.CreateQueue("cold", nil, c.CreateGroup("cold", 0, wideNodes))
	var ours, bare times
	for i := -1; i < longSamples(); i++ { // the first round only warms the caches
		seconds := timeJob(c, fmt.Sprint("-p cold -N ", wideNodes), phase(max(i, 0), longSamples())).seconds()
		c.UntilRunning("warm-1")
		c.UntilSh("sinfo -h -o %t | sort -u | xargs", "idle idle~")

		slurm := b.prepareBareSlurm(wideNodes)
		slurm.startController()
		if baseline := slurm.startNodes(); i >= 0 {
			ours, bare = append(ours, seconds), append(bare, baseline)
		}
		slurm.remove()
	}
	b.atMost(fmt.Sprintf("`sbatch` to first line, from zero, %d nodes", wideNodes), ours, "As many bare slurmd containers, registered", bare, 1.5)
}

// measureScale runs one job on many nodes, from zero and back to zero.
func (b *bench) measureScale() {
	rig.Patience = max(rig.Patience, 10*time.Minute)
	c := rig.Start(b, "").Elastic("scale", 0, int32(*scaleNodes), medium, rig.IdleFor(1))
	began := time.Now()
	c.Sh(fmt.Sprintf("sbatch -Q -N %d -o hosts --wrap 'srun hostname; touch ran; until [ -e weighed ]; do sleep 1; done'; until [ -e ran ]; do sleep 0.2; done", *scaleNodes))
	ran := time.Since(began)
	var total float64
	for _, p := range c.Processes() {
		_, pss := rig.Memory(p.PID)
		total += pss
	}
	server, _ := rig.Memory(c.ServerPID())
	hosts := c.Sh("touch weighed; grep -x 'compute-[0-9]*' hosts | sort -u | wc -l")
	began = time.Now()
	c.UntilRunning()
	emptied := time.Since(began)

	all := c.Nodes("--all")
	launched, failed := 0, 0
	for _, node := range all {
		if node.Group != "" {
			launched++
		}
		if node.Group != "" && node.Reason != cluster.SchedulerRequested {
			failed++
		}
	}
	b.judge(fmt.Sprintf("One `srun` on %d nodes, from zero and back", *scaleNodes),
		fmt.Sprintf("%s hosts answered in %.0f s, and had gone in %.0f s; %d launches, %d failed; instances %.0f MiB PSS, server %.0f MiB RSS (n=1)",
			hosts, ran.Seconds(), emptied.Seconds(), launched, failed, total, server),
		"Every host answers, and no launch fails", hosts == fmt.Sprint(*scaleNodes) && launched == *scaleNodes && failed == 0)
}

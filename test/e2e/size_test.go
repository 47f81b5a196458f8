package e2e

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/rig"
)

// batch runs a script as a batch job, which must succeed, and returns its output.
func batch(c *rig.Cluster, flags, script string) string {
	id := submit(c, "ec2-user", flags, "set -e\n"+script)
	state := outcome(c, id)
	output := c.Sh("cat slurm-" + id + ".out")
	if state != "COMPLETED 0" {
		c.Check(fmt.Errorf("the job of\n%s\nis %s, with the output:\n%s", script, state, output))
	}
	return output
}

// submit returns the id of a user's new batch job.
func submit(c *rig.Cluster, user, flags, script string) string {
	result := c.Try("#!/bin/bash\n"+script, "exec", c.Name, "--user", user, "--", "bash", "-c", "sbatch --parsable "+flags)
	if result.Code != 0 {
		c.Check(fmt.Errorf("sbatch: %s", result.Stderr))
	}
	return result.Stdout
}

// outcome waits until a job's nodes have cleared up after it, and returns its state and how often it was restarted.
func outcome(c *rig.Cluster, id string) string {
	c.UntilSh("squeue -h -o %i | grep -cx "+id, "0")
	return c.Sh(rig.JobOutcome(id))
}

func number(t *testing.T, text string) float64 {
	t.Helper()
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func within(t *testing.T, what, text string, least, most float64) {
	t.Helper()
	if n := number(t, text); n < least || n > most {
		t.Fatalf("%s: got %v, want from %v to %v", what, n, least, most)
	}
}

const allowedCPUs = `awk '/Cpus_allowed_list/ {print $2}' /proc/self/status`

// distinct is a script that counts the different lines of a command's output.
func distinct(command string) string { return command + " | sort -u | wc -l" }

func TestANodeIsAsBigAsItSays(t *testing.T) {
	t.Parallel()
	tools, wide := rig.FindJobTools(t), 2*runtime.NumCPU()
	m := rig.Start(t, tools.YAML()+fmt.Sprintf(`diskGiB: 3
instanceTypes:
- {name: one, vcpus: 1, memoryMiB: 1024, instanceStoreGB: 2}
- {name: two, vcpus: 2, memoryMiB: 1024}
- {name: wide, vcpus: %d, memoryMiB: 2048, instanceStoreGB: 9000}`, wide))
	c := m.CreateCluster("sized")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("one", 2, 2, rig.OfType("one"), m.UserData(tools.Mount())))
	c.UntilRunning("one-1", "one-2")

	t.Run("Figures", func(t *testing.T) {
		c := c.In(t)
		onBoth := func(script string) string {
			return m.Run("exec", c.Name, "--", "bash", "-ec", `srun -Q -N2 bash -ec "$0" | sort -u`, script)
		}
		for script, want := range map[string]string{
			"nproc; getconf _NPROCESSORS_ONLN; grep -c ^processor /proc/cpuinfo; grep -c '^cpu[0-9]' /proc/stat": "1",
			`lscpu | awk -F: '/^(CPU|Core|Socket|Thread)\(s\)/ {print $2 + 0}'`:                                  "1",
			// OpenBLAS starts its threads when it is loaded.
			tools.Activate() + `python -c 'import numpy, os; numpy.ones((99, 99)) @ numpy.ones(99); print(len(os.listdir("/proc/self/task")))'`: "1",
			`free -m | awk '/^Mem/ {print $2}'; echo $(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE) >> 20))
			echo $(($(cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null) >> 20))`: "1024",
			"df -m --output=size /dev/shm | tail -n 1 | xargs":                          "512",
			"df -BG --output=size / /tmp | tail -n 2 | xargs":                           "3G 3G",
			"touch /scratch/$RANDOM; df -BG --output=size /scratch | tail -n 1 | xargs": "2G",
		} {
			equal(t, script, onBoth(script), want)
		}
		within(t, "the largest tmpfs that can be written to", onBoth("findmnt -t tmpfs -O rw -bno size | sort -n | tail -n 1"), 1, 512<<20)
		within(t, "Slurm's free memory", c.Sh("sinfo -h -n one-1 -o %e"), 512, 1024)
		// The node's first process began at its boot, by every clock.
		within(t, "the uptime less the age of the first process",
			c.RootSh("one-1", `echo $(($(cut -d. -f1 /proc/uptime) - $(ps -o etimes= 1)))`), -1, 30)
		within(t, "the seconds from the boot to the first process",
			c.RootSh("one-1", `echo $(($(date +%s -d "$(ps -o lstart= 1)") - $(date +%s -d "$(uptime -s)")))`), -2, 30)

		free := `awk '/^MemAvailable/ {print int($2 / 1024)}' /proc/meminfo`
		within(t, "the MiB that a file of 200 in memory takes",
			c.RootSh("one-1", "before=$("+free+"); head -c 200M /dev/zero >/dev/shm/x; echo $((before - $("+free+"))); rm /dev/shm/x"), 180, 230)

		// Only the busy node's load rises, both in /proc and for the C library.
		busy := submit(c, "ec2-user", "-w one-1", "for _ in 1 2 3 4 5 6 7 8 9 10 11 12; do nice -n 19 yes >/dev/null & done; wait")
		load := "python3 -S -c 'import os; print(os.getloadavg()[0])'"
		rig.Until(t, "the busy node's load to rise", func() string {
			if now := c.RootSh("one-1", "cut -d' ' -f1 /proc/loadavg"); number(t, now) < 0.9 {
				return now
			}
			return ""
		})
		c.Sh("scancel " + busy)
		within(t, "the busy node's load", c.RootSh("one-1", load), 0.7, 14)
		within(t, "the other node's load", c.RootSh("one-2", load), 0, 0.7)
	})

	t.Run("Cores", func(t *testing.T) {
		c := c.In(t)
		lacks(t, m.Run("status"), "share their cores")
		lacks(t, m.Run("status"), "disks are smaller")
		equal(t, "the cores of two nodes' ranks", batch(c, "-N2", distinct("mpirun "+allowedCPUs)), "2")
		equal(t, "the cores of two nodes' tasks", c.Sh(distinct("srun -Q -N2 --cpu-bind=cores --hint=nomultithread "+allowedCPUs)), "2")

		c.CreateQueue("large", nil, c.CreateGroup("wide", 0, 1, rig.OfType("wide")))
		equal(t, "the ranks on a node wider than the host", batch(c, fmt.Sprintf("-p large -n%d", wide), "mpirun hostname | wc -l"), fmt.Sprint(wide))
		equal(t, "those of an mpirun on the login node", c.Sh(fmt.Sprintf("salloc -Q -p large -n%d mpirun hostname | wc -l", wide)), fmt.Sprint(wide))
		equal(t, "the cores of its tasks",
			c.Sh(distinct(fmt.Sprintf("srun -Q -p large -n%d --cpu-bind=cores %s", wide, allowedCPUs))), fmt.Sprint(runtime.NumCPU()))
		held := c.Hold("-p large -n1")
		equal(t, "the cores of two jobs on one node",
			c.Sh(distinct("{ srun -Q --overlap --jobid "+held+" "+allowedCPUs+"; srun -Q -p large -n1 "+allowedCPUs+"; }")), "2")
		contains(t, m.Run("status"), "share their cores with others and run slower: one-1, one-2",
			"more cores than the host", "wide-1", "/scratch of wide-1")
		c.Release(held)

		c.CreateQueue("pairs", nil, c.CreateGroup("two", 0, 1, rig.OfType("two")))
		equal(t, "the cores of one node's two ranks", batch(c, "-p pairs -n2", distinct("mpirun "+allowedCPUs)), "2")
		equal(t, "the cores of a rank that asks for two", batch(c, "-p pairs -n2", "mpirun -n 1 --map-by slot:pe=2 nproc"), "2")
	})
}

package e2e

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/test/rig"
)

func updateCluster(t *testing.T, c *rig.Cluster, outcome string, settings ...string) {
	t.Helper()
	_, err := c.PCS().UpdateCluster(t.Context(), &pcs.UpdateClusterInput{
		ClusterIdentifier:  &c.Name,
		SlurmConfiguration: &types.UpdateClusterSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings(settings...)},
	})
	c.Check(err)
	c.Await(c.Name, outcome)
}

func updateQueue(t *testing.T, c *rig.Cluster, outcome string, groups []types.ComputeNodeGroupConfiguration, settings ...string) {
	t.Helper()
	_, err := c.PCS().UpdateQueue(t.Context(), &pcs.UpdateQueueInput{
		ClusterIdentifier: &c.Name, QueueIdentifier: new("batch"), ComputeNodeGroupConfigurations: groups,
		SlurmConfiguration: &types.UpdateQueueSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings(settings...)},
	})
	c.Check(err)
	c.Await("batch", outcome)
}

func TestUpdatesApplyUnderARunningJob(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("live", 0, 1)
	job := c.Hold("")

	c.Sh(`printf '#!/bin/sh\necho export GREETING=hello\n' > prolog; chmod +x prolog`)
	updateCluster(t, c, "ACTIVE", "KillWait=7", "SchedulerParameters=bf_window=100", "TaskProlog=/home/ec2-user/prolog", "MetricsType=metrics/openmetrics")
	contains(t, c.Sh("scontrol show config | tr -s ' '"), "KillWait = 7 sec", "bf_window=100,batch_sched_delay=0")
	c.UntilSh("srun printenv GREETING", "hello")
	contains(t, strings.Join(c.Resource("live").Notices, "\n"), "MetricsType has no effect: it needs Slurm 25.11")

	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{
		ScalingConfiguration: rig.Scaling(0, 2),
		SlurmConfiguration: &types.UpdateComputeNodeGroupSlurmConfigurationRequest{
			SlurmCustomSettings: rig.Settings("Weight=7", "Features=fast", "RealMemory=1000", "Gres=scratch:4"),
			GresCustomSettings:  []map[string]string{{"Name": "scratch", "Count": "4"}},
		},
	})
	equal(t, "nodes", c.Sh("sinfo -h -N -o '%N %w %b %m %G' | xargs"), "compute-1 7 fast,compute 1000 scratch:4 compute-2 7 fast,compute 1000 scratch:4")
	c.UntilSh("srun -N2 -C fast --gres=scratch:2 hostname | sort | xargs", "compute-1 compute-2")

	updateQueue(t, c, "ACTIVE", rig.Groups(c.CreateGroup("other", 0, 1)), "Default=YES", "MaxTime=90")
	equal(t, "partition", c.Sh("sinfo -h -o '%P %l %N'"), "batch* 1:30:00 other-1")
	equal(t, "host", c.Sh("srun hostname"), "other-1")

	updateCluster(t, c, "ACTIVE")
	updateQueue(t, c, "ACTIVE", nil)
	contains(t, c.Sh("scontrol show config | tr -s ' '; sinfo -h -o '%P %l'"), "KillWait = 30 sec", "batch infinite")
	c.Release(job)
}

func TestValuesThatOnlySlurmRejectsRollBack(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("rollback", 0, 1)
	updateCluster(t, c, "ACTIVE", "KillWait=7")
	job := c.Hold("")
	bootTime := c.Sh("scontrol show config | grep BOOT_TIME")

	for setting, message := range map[string]string{
		"PreemptType=preempt/nonsense":  "preempt/nonsense",
		"SelectTypeParameters=CR_Bogus": "CR_Bogus",
		"PriorityMaxAge=soon":           "PriorityMaxAge",
	} {
		updateCluster(t, c, "UPDATE_FAILED", setting)
		got, err := c.PCS().GetCluster(t.Context(), &pcs.GetClusterInput{ClusterIdentifier: &c.Name})
		c.Check(err)
		contains(t, *got.Cluster.ErrorInfo[0].Message, "Slurm rejected", message)
		equal(t, "the setting in force", *got.Cluster.SlurmConfiguration.SlurmCustomSettings[0].ParameterName, "KillWait")
	}
	// For this one the real slurmctld would drop the partition, and its jobs.
	updateQueue(t, c, "UPDATE_FAILED", nil, "MaxTime=tomorrow")
	contains(t, c.Resource("batch").Errors[0], "MaxTime", "tomorrow")

	in := c.GroupInput("broken", 0, 1)
	in.SlurmConfiguration = &types.ComputeNodeGroupSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings("CpuSpecList=0-99")}
	_, err := c.PCS().CreateComputeNodeGroup(t.Context(), in)
	c.Check(err)
	c.Await("broken", "CREATE_FAILED")

	equal(t, "when slurmctld last started", c.Sh("scontrol show config | grep BOOT_TIME"), bootTime)
	updateCluster(t, c, "ACTIVE", "KillWait=8")
	equal(t, "errors after a good update", len(c.Resource(c.Name).Errors), 0)
	c.Release(job)
}

func TestClusterThatSlurmRejectsFailsAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	c := &rig.Cluster{Muster: rig.Start(t, ""), Name: "stillborn"}
	in := rig.ClusterInput(c.Name)
	in.SlurmConfiguration.SlurmCustomSettings = rig.Settings("PreemptMode=SIDEWAYS")
	_, err := c.PCS().CreateCluster(t.Context(), in)
	c.Check(err)
	c.Await(c.Name, "CREATE_FAILED")
	contains(t, c.Resource(c.Name).Errors[0], "SIDEWAYS")
	fails(t, c.Try("", "exec", c.Name, "--", "true"), "CREATE_FAILED")

	_, err = c.PCS().DeleteCluster(t.Context(), &pcs.DeleteClusterInput{ClusterIdentifier: &c.Name})
	c.Check(err)
	c.Await(c.Name, "GONE")
	equal(t, "instances", len(c.Agents()), 0)
}

// Every allowed setting that can take effect here must be one that this Slurm reads.
func TestEveryClusterAndQueueSettingIsAccepted(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("every", 0, 1)
	updateCluster(t, c, "ACTIVE", strings.Fields(`
		AccountingStorageEnforce=associations,limits AccountingStorageTRES=gres/gpu AccountingStoreFlags=job_comment
		AuthAltParameters=disable_token_creation CliFilterParameters=x CommunicationParameters=enable_http DefMemPerCPU=100
		EnforcePartLimits=ALL Epilog=/bin/true FairShareDampeningFactor=2 FirstJobId=500 HealthCheckInterval=60
		HealthCheckNodeState=IDLE HealthCheckProgram=/bin/true JobRequeue=0 KillWait=5 LaunchParameters=use_interactive_step
		Licenses=solver:2 MaxArraySize=100 MinJobAge=60 OverTimeLimit=5 PreemptExemptTime=1:00 PreemptMode=REQUEUE
		PreemptParameters=youngest_first PreemptType=preempt/partition_prio PriorityCalcPeriod=1 PriorityDecayHalfLife=1-0
		PriorityFavorSmall=YES PriorityFlags=SMALL_RELATIVE_TO_TIME PriorityMaxAge=1-0 PriorityUsageResetPeriod=DAILY
		PriorityWeightAge=1 PriorityWeightAssoc=1 PriorityWeightFairshare=1 PriorityWeightJobSize=1 PriorityWeightPartition=1
		PriorityWeightQOS=1 PriorityWeightTRES=CPU=1 PrivateData=usage Prolog=/bin/true PrologFlags=Alloc,Contain RequeueExit=9
		RequeueExitHold=10 SchedulerParameters=bf_continue SelectTypeParameters=CR_CPU_Memory SlurmctldParameters=enable_stepmgr
		SrunPortRange=60001-63000 TaskEpilog=/bin/true TaskPluginParam=None TaskProlog=/bin/true TrackWCKey=no
		UnkillableStepProgram=/bin/true UnkillableStepTimeout=90`)...)
	updateQueue(t, c, "ACTIVE", nil, strings.Fields(`
		AllowAccounts=a AllowQos=q Default=YES DefaultTime=10 DenyAccounts=b DenyQos=r Exclusive=USER ExclusiveUser=YES GraceTime=5
		MaxTime=1-00:00:00 OverSubscribe=NO OverTimeLimit=1 PowerDownOnIdle=NO PreemptMode=OFF PriorityJobFactor=2 PriorityTier=2
		QOS=normal TRESBillingWeights=CPU=1.0,Mem=0.25G`)...)
	c.UntilSh("srun -L solver sh -c 'squeue -h -j $SLURM_JOB_ID -o %m'", "100M")
	contains(t, c.Sh("sbatch --parsable --wrap true"), "50")
}

func TestGPUTypeSchedulesWithoutAGPU(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("gpus")
	c.CreateQueue("gpu", rig.Settings("Default=YES"), c.CreateGroup("big", 0, 1, func(in *pcs.CreateComputeNodeGroupInput) {
		in.InstanceConfigs[0].InstanceType = new("p5.48xlarge")
	}))
	equal(t, "the node", c.Sh("sinfo -h -o '%c %G %f'"), "96 gpu:H100:8 big,gpu")
	equal(t, "host", c.Sh("srun --gres=gpu:H100:2 hostname; srun --gpus=8 hostname"), "big-1\nbig-1")
	contains(t, strings.Join(c.Resource("big").Notices, "\n"), "no GPU device")

	job := c.Hold("--gpus=1")
	_, err := c.PCS().UpdateComputeNodeGroup(t.Context(), &pcs.UpdateComputeNodeGroupInput{
		ClusterIdentifier: &c.Name, ComputeNodeGroupIdentifier: new("big"),
		SlurmConfiguration: &types.UpdateComputeNodeGroupSlurmConfigurationRequest{GresCustomSettings: []map[string]string{{"Name": "gpu", "Count": "4"}}},
	})
	c.Check(err)
	c.Await("big", "UPDATE_FAILED")
	contains(t, c.Resource("big").Errors[0], "would end the jobs on big-1")
	c.Release(job)
}

func TestDeletingCancelsJobs(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("cancel")
	group := c.CreateGroup("compute", 0, 1)
	c.CreateQueue("batch", rig.Settings("Default=YES"), group)
	c.CreateQueue("doomed", nil, group)
	survivor, running := c.Hold(""), c.Hold("-p doomed")
	pending := c.Sh("sbatch --parsable -p doomed --wrap true")

	_, err := c.PCS().DeleteQueue(t.Context(), &pcs.DeleteQueueInput{ClusterIdentifier: &c.Name, QueueIdentifier: new("doomed")})
	c.Check(err)
	c.Await("doomed", "GONE")
	equal(t, "jobs", c.Sh("squeue -h -o '%i %T'"), survivor+" RUNNING")
	equal(t, "outcomes", c.Sh(rig.JobOutcome(running)+";"+rig.JobOutcome(pending)), "CANCELLED 0\nCANCELLED 0")

	updateQueue(t, c, "ACTIVE", rig.Groups())
	equal(t, "a job whose group has left its queue", c.Sh(rig.JobOutcome(survivor)), "RUNNING 0")
	deleteGroup(t, c, group)
	c.Await("compute", "GONE")
	equal(t, "outcome", c.Sh(rig.JobOutcome(survivor)), "CANCELLED 0")
	equal(t, "instances of the group", len(c.Agents()["compute-1"]), 0)
}

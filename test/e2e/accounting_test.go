package e2e

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/golang-jwt/jwt/v5"

	"github.com/muster-hpc/muster/test/rig"
)

// accountedCluster has one job that runs through every step, and must end with no restart.
type accountedCluster struct {
	*rig.Cluster
	longJob, recordedJob, token string
}

func TestAccountingUnderARunningJob(t *testing.T) {
	t.Parallel()
	c := &accountedCluster{Cluster: rig.Start(t, "").Elastic("books", 1, 2)}
	c.longJob = c.Hold("")
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"switch on", c.switchOn}, {"limits", c.limits}, {"bad settings", c.badSettings}, {"REST", c.rest},
		{"rotation", c.rotation}, {"dead daemons", c.deadDaemons}, {"switch off", c.switchOff},
	} {
		started := time.Now()
		step.run(t)
		t.Logf("%s: %.1f s", step.name, time.Since(started).Seconds())
	}
	c.Release(c.longJob)
}

func configureSlurm(t *testing.T, c *rig.Cluster, status string, change types.UpdateClusterSlurmConfigurationRequest) {
	t.Helper()
	_, err := c.PCS().UpdateCluster(t.Context(), &pcs.UpdateClusterInput{ClusterIdentifier: &c.Name, SlurmConfiguration: &change})
	c.Check(err)
	c.Await(c.Name, status)
}

func describedCluster(t *testing.T, c *rig.Cluster) *types.Cluster {
	t.Helper()
	out, err := c.PCS().GetCluster(t.Context(), &pcs.GetClusterInput{ClusterIdentifier: &c.Name})
	c.Check(err)
	return out.Cluster
}

func (c *accountedCluster) endpoints(t *testing.T) string {
	var all []string
	for _, e := range describedCluster(t, c.Cluster).Endpoints {
		all = append(all, fmt.Sprintf("%s:%s", e.Type, *e.Port))
	}
	return strings.Join(all, " ")
}

// accountedState is a script that prints what the database has of a job.
func accountedState(id string) string { return "sacct -nX -j " + id + " -o state,user | xargs" }

func (c *accountedCluster) runAndRecord() string {
	id := c.Sh("sbatch --parsable --wrap 'srun true'")
	c.UntilSh(accountedState(id), "COMPLETED ec2-user")
	return id
}

func (c *accountedCluster) switchOn(t *testing.T) {
	_, err := c.PCS().UpdateCluster(t.Context(), &pcs.UpdateClusterInput{
		ClusterIdentifier: &c.Name, Scheduler: &types.UpdateSchedulerRequest{Version: new("25.11")},
		SlurmConfiguration: &types.UpdateClusterSlurmConfigurationRequest{
			Accounting: &types.UpdateAccountingRequest{Mode: types.AccountingModeStandard, DefaultPurgeTimeInDays: new(int32(30))},
			SlurmRest:  &types.UpdateSlurmRestRequest{Mode: types.SlurmRestModeStandard},
		},
	})
	c.Check(err)
	c.Await(c.Name, "ACTIVE")
	equal(t, "the version", *describedCluster(t, c.Cluster).Scheduler.Version, "25.11")
	equal(t, "the endpoints", c.endpoints(t), "SLURMCTLD:6817 SLURMDBD:6819 SLURMRESTD:6820")
	c.UntilSh(accountedState(c.longJob), "RUNNING ec2-user")
	c.recordedJob = c.runAndRecord()
	c.Sh("sudo -u slurm scontrol update nodename=compute-1 comment=accounted")
	equal(t, "slurmdbd's failed tries at the database", c.RootSh("controller", "grep mysql_real_connect /var/log/slurmdbd.log || true"), "")
}

func (c *accountedCluster) limits(t *testing.T) {
	c.Sh(`sudo sacctmgr -i add qos brief MaxWall=10 Flags=DenyOnLimit
		sudo sacctmgr -i add account physics
		sudo sacctmgr -i add user ec2-user account=physics qos=normal,brief`)
	configureSlurm(t, c.Cluster, "ACTIVE", types.UpdateClusterSlurmConfigurationRequest{
		SlurmCustomSettings:    rig.Settings("AccountingStorageEnforce=associations,limits,qos", "AccountingStorageTRES=gres/gpu"),
		SlurmdbdCustomSettings: []types.SlurmdbdCustomSetting{{ParameterName: new("PurgeJobAfter"), ParameterValue: new("2months")}},
	})
	c.UntilSh("sacctmgr show config | grep -E '^Purge(Job|Step)After' | xargs", "PurgeJobAfter = 2 months PurgeStepAfter = 30 days")
	contains(t, c.Sh("! sbatch --qos brief --time 11 --wrap true 2>&1"), "QOSMaxWallDurationPerJobLimit")
	contains(t, c.Sh("! sudo -u daemon sbatch -D /tmp --wrap true 2>&1"), "Invalid account")
	id := c.Sh("sbatch --parsable --qos brief --time 10 --wrap true")
	c.UntilSh("sacct -nX -j "+id+" -o state,account,qos | xargs", "COMPLETED physics brief")
}

// badSettings would each kill the real daemon.
func (c *accountedCluster) badSettings(t *testing.T) {
	const processes = "pgrep -ox slurmdbd; pgrep -x mariadbd; pgrep -of 'slurmctld.* -D'"
	before := c.RootSh("controller", processes)
	configureSlurm(t, c.Cluster, "UPDATE_FAILED", types.UpdateClusterSlurmConfigurationRequest{
		SlurmdbdCustomSettings: []types.SlurmdbdCustomSetting{{ParameterName: new("PurgeJobAfter"), ParameterValue: new("2weeks")}},
	})
	contains(t, fmt.Sprint(c.Resource(c.Name).Errors), `Bad value "2weeks" for PurgeJobAfter`)
	for _, try := range [][2]string{{"missing", "UPDATE_FAILED"}, {"brief", "ACTIVE"}} {
		_, err := c.PCS().UpdateQueue(t.Context(), &pcs.UpdateQueueInput{
			ClusterIdentifier: &c.Name, QueueIdentifier: new("batch"),
			SlurmConfiguration: &types.UpdateQueueSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings("Default=YES", "AllowAccounts=physics", "AllowQos=normal,"+try[0])},
		})
		c.Check(err)
		c.Await("batch", try[1])
	}
	equal(t, "the daemons' processes", c.RootSh("controller", processes), before)
}

func restCall(token, path string) string {
	return fmt.Sprintf("curl -s -H 'Authorization: Bearer %s' controller:6820/%s", token, path)
}

// restAnswers is a script that prints whether slurmctld takes a token.
func restAnswers(token string) string {
	return restCall(token, "slurm/v0.0.42/nodes") + " -f -o /dev/null && echo yes || echo no"
}

func (c *accountedCluster) secret(t *testing.T, arn *string) (key []byte, version string) {
	out, err := secretsmanager.NewFromConfig(c.Config()).GetSecretValue(t.Context(), &secretsmanager.GetSecretValueInput{SecretId: arn})
	c.Check(err)
	key, err = base64.StdEncoding.DecodeString(*out.SecretString)
	c.Check(err)
	return key, *out.VersionId
}

func (c *accountedCluster) rest(t *testing.T) {
	c.token = c.Run("token", c.Name)
	id := c.Sh(restCall(c.token, "slurm/v0.0.42/job/submit") + ` -H 'Content-Type: application/json' -d '{"job": {"script": "#!/bin/sh\nid -un >by-rest",
		"current_working_directory": "/home/ec2-user", "environment": ["PATH=/usr/bin"]}}' | jq -e .job_id`)
	c.UntilSh(restCall(c.token, "slurmdb/v0.0.42/job/"+id)+" | jq -r '.jobs[0].state.current[0]'; cat by-rest", "COMPLETED\nec2-user")
	equal(t, "slurmrestd's user", c.RootSh("controller", "ps -C slurmrestd -o user="), "daemon")

	key, _ := c.secret(t, describedCluster(t, c.Cluster).SlurmConfiguration.JwtAuth.JwtKey.SecretArn)
	for _, try := range []struct {
		what, want string
		key        []byte
		lasts      time.Duration
	}{{"the secret", "yes", key, time.Hour}, {"the secret, long ago", "no", key, -time.Hour}, {"another key", "no", key[1:], time.Hour}} {
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sun": "ec2-user", "exp": time.Now().Add(try.lasts).Unix()}).SignedString(try.key)
		c.Check(err)
		equal(t, "whether a token made with "+try.what+" works", c.Sh(restAnswers(token)), try.want)
	}
	contains(t, c.Try("", "token", c.Name, "--user", "mallory").Stderr, `has no user "mallory"`)
}

func (c *accountedCluster) rotation(t *testing.T) {
	arn := describedCluster(t, c.Cluster).SlurmConfiguration.AuthKey.SecretArn
	oldKey, _ := c.secret(t, arn)
	// Each step needs the node and the controller to take each other's word.
	stepping := c.Sh(`sbatch --parsable --wrap 'touch stepping; until [ -e rotated ]; do srun sleep 0.5 || exit 1; done'`)
	c.UntilSh("ls stepping", "stepping")

	rotation, err := secretsmanager.NewFromConfig(c.Config()).RotateSecret(t.Context(), &secretsmanager.RotateSecretInput{SecretId: arn})
	c.Check(err)
	rig.UntilEqual(t, "the secret's version", *rotation.VersionId, func() string { _, version := c.secret(t, arn); return version })
	equal(t, "the cluster's version of it", *describedCluster(t, c.Cluster).SlurmConfiguration.AuthKey.SecretVersion, *rotation.VersionId)
	c.Sh("touch rotated")
	c.UntilSh(rig.JobOutcome(stepping), "COMPLETED 0")
	c.UntilSh(accountedState(stepping), "COMPLETED ec2-user")

	newKey, _ := c.secret(t, arn)
	for _, node := range []string{"controller", "login", "compute-1"} {
		equal(t, node+"'s keys", c.RootSh(node, "jq -r '.keys[].k' /etc/slurm/slurm.jwks"), base64.RawURLEncoding.EncodeToString(newKey))
	}
	if string(newKey) == string(oldKey) {
		t.Error("the key has not changed")
	}
	equal(t, "whether the old token works", c.Sh(restAnswers(c.token)), "no")
	c.token = c.Run("token", c.Name)
	equal(t, "whether a new token works", c.Sh(restAnswers(c.token)), "yes")
	equal(t, "a job on an old node and a new one", c.Sh("srun -N2 hostname 2>/dev/null | sort | xargs"), "compute-1 compute-2")
}

func (c *accountedCluster) deadDaemons(t *testing.T) {
	// The reconfiguration saves all so far. slurmctld then saves at most every five
	// seconds, so of two quick jobs the second is lost unless the host stalls.
	last := c.RootSh("controller", `cd /tmp; scontrol reconfigure; sbatch --hold --wrap true >/dev/null; sbatch --parsable --hold --wrap 'echo precious'
		kill -9 $(pgrep -of 'slurmctld.* -D') $(pgrep -x slurmdbd) $(pgrep -x mariadbd) $(pgrep -x slurmrestd)`)
	c.UntilSh("sacctmgr -nP show qos brief format=maxwall 2>/dev/null", "00:10:00")
	c.UntilSh(restAnswers(c.token), "yes")
	contains(t, c.RootSh("controller", fmt.Sprintf("scontrol write batch_script %[1]s - 2>/dev/null | grep precious || cat /var/spool/slurmctld/unsaved/%[1]s/script", last)), "precious")
	if next := c.runAndRecord(); jobNumber(next) <= jobNumber(last) {
		t.Errorf("the job after %s has the id %s", last, next)
	}
}

func jobNumber(id string) int {
	n, _ := strconv.Atoi(id) // 0 fails the comparison
	return n
}

func (c *accountedCluster) switchOff(t *testing.T) {
	queued := c.Sh("sbatch --parsable --hold --qos brief --time 5 --wrap true")
	configureSlurm(t, c.Cluster, "ACTIVE", types.UpdateClusterSlurmConfigurationRequest{
		Accounting: &types.UpdateAccountingRequest{Mode: types.AccountingModeNone}, SlurmRest: &types.UpdateSlurmRestRequest{Mode: types.SlurmRestModeNone},
	})
	equal(t, "the endpoints", c.endpoints(t), "SLURMCTLD:6817")
	equal(t, "the daemons left", c.RootSh("controller", "ps -C slurmdbd,mariadbd,slurmrestd -o comm= || true"), "")
	contains(t, c.Try("", "token", c.Name).Stderr, "has no REST API")
	c.Sh("scontrol release " + queued)
	c.UntilSh(rig.JobOutcome(queued), "COMPLETED 0")

	configureSlurm(t, c.Cluster, "ACTIVE", types.UpdateClusterSlurmConfigurationRequest{Accounting: &types.UpdateAccountingRequest{Mode: types.AccountingModeStandard}})
	c.UntilSh(accountedState(c.recordedJob), "COMPLETED ec2-user")

	c.Check(syscall.Kill(c.Agents()["controller"][0], syscall.SIGKILL))
	c.UntilSh(accountedState(c.recordedJob)+" 2>/dev/null; scontrol ping | grep -o UP", "COMPLETED ec2-user\nUP")
	c.runAndRecord()
}

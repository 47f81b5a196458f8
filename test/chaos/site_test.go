package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/internal/slurm"
	"github.com/muster-hpc/muster/test/rig"
)

const (
	controller = "controller"
	login      = "login"
	userHome   = "/home/ec2-user"
)

// group is the counts and the template's version that a group should have.
type group struct {
	name        string
	least, most int32
	version     int
}

// The queue batch has the first two. The third takes no jobs, so there is always an idle node to hit.
var firstGroups = []group{{"spot", 2, 14, 1}, {"demand", 0, 10, 1}, {"spare", 2, 2, 1}}

var (
	instanceTypes = []string{"c7a.xlarge", "m7a.xlarge"}
	subnets       = []string{rig.Subnet, ec2.DefaultSubnets(account.DefaultRegion)[1].ID}
)

// site is the cluster under test, and the folder of evidence that a failed run leaves.
type site struct {
	*rig.Cluster
	t        *testing.T
	started  time.Time
	evidence string
	loginPID int

	mu       sync.Mutex
	timeline strings.Builder
}

func newSite(t *testing.T) *site {
	c := rig.Start(t, "").CreateCluster("chaos", rig.IdleFor(8), func(in *pcs.CreateClusterInput) {
		in.Size, in.SlurmConfiguration.Accounting = types.SizeMedium, &types.AccountingRequest{Mode: types.AccountingModeStandard}
		// Only the backfill scheduler starts heterogeneous jobs.
		in.SlurmConfiguration.SlurmCustomSettings = rig.Settings("MinJobAge=86400", "SchedulerParameters=bf_interval=3", fmt.Sprint("RequeueExit=", runAgain))
	})
	var ids []string
	for _, g := range firstGroups {
		ids = append(ids, c.CreateGroup(g.name, g.least, g.most, func(in *pcs.CreateComputeNodeGroupInput) {
			in.InstanceConfigs, in.SubnetIds = []types.InstanceConfig{{InstanceType: &instanceTypes[0]}, {InstanceType: &instanceTypes[1]}}, subnets
			if g.name == "spot" {
				in.PurchaseOption = types.PurchaseOptionSpot
			}
		}))
	}
	c.CreateQueue("batch", rig.Settings("Default=YES"), ids[:2]...)
	c.CreateQueue("spare", nil, ids[2])
	c.UntilSh("sinfo -h -N -t idle -o %T | grep -cx idle", "4")

	evidence, err := os.MkdirTemp("", "muster-chaos-")
	c.Check(err)
	s := &site{Cluster: c, t: t, started: time.Now(), evidence: evidence, loginPID: c.Agents()[login][0]}
	t.Cleanup(s.leaveEvidence)
	return s
}

func (s *site) elapsed() time.Duration { return time.Since(s.started).Round(time.Second) }

// note adds to the timeline, in the clock of the server's and Slurm's logs.
func (s *site) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(&s.timeline, "%s %s\n", time.Now().UTC().Format("2006-01-02T15:04:05.000Z"), fmt.Sprintf(format, args...))
}

// stopIfFailed ends the calling goroutine once any has failed.
func (s *site) stopIfFailed() {
	if s.t.Failed() {
		s.t.FailNow()
	}
}

// until is rig.Until at a gentler pace, for it runs beside the load that it watches.
func (s *site) until(what string, check func() string) {
	s.t.Helper()
	rig.Until(s.t, what, func() string {
		s.stopIfFailed()
		state := check()
		if state != "" {
			<-time.After(200 * time.Millisecond)
		}
		return state
	})
}

// slurm runs a command as a user on the login instance. As with SSH, it needs no server.
func (s *site) slurm(args ...string) rig.Result {
	s.t.Helper()
	enter := []string{"--target", strconv.Itoa(s.loginPID), "--all", "--setuid", "1000", "--setgid", "1000", "env", "-i", "-C", userHome, "PATH=/usr/bin:/bin"}
	return s.TryProgram("", "nsenter", append(enter, args...)...)
}

// inside is a path of an instance, as the host sees it.
func inside(pid int, path string) string { return fmt.Sprintf("/proc/%d/root%s", pid, path) }

func (s *site) userFile(name string) string { return inside(s.loginPID, userHome+"/"+name) }

// keep copies a file into the evidence, if it is there.
func (s *site) keep(name, path string) {
	if content, err := os.ReadFile(path); err == nil {
		s.Check(os.WriteFile(filepath.Join(s.evidence, name), content, 0o644))
	}
}

// keepLog saves the logs of an instance's Slurm, which would otherwise go with it.
func (s *site) keepLog(host string, pid int) {
	daemon := "slurmd"
	if host == controller {
		daemon = "slurmctld"
	}
	s.keep(fmt.Sprintf("%s-%s-%d.log", daemon, host, pid), inside(pid, "/var/log/"+daemon+".log"))
	s.keep(fmt.Sprintf("slurmstepd-%s-%d.log", host, pid), inside(pid, slurm.StepLogPath))
}

func (s *site) leaveEvidence() {
	if !s.t.Failed() {
		s.Check(os.RemoveAll(s.evidence))
		return
	}
	agents := s.Agents()
	for host, pids := range agents {
		s.keepLog(host, pids[0])
	}
	s.keep("server.log", statedir.Dir(s.Home).LogPath())
	files := map[string]string{"timeline": s.timeline.String(), "instances.json": s.Try("", "nodes", s.Name, "--all", "--json").Stdout}
	if len(agents[login]) > 0 {
		s.keep("runs", s.userFile("runs"))
		files["jobs"] = s.slurm("scontrol", "--oneliner", "show", "jobs").Stdout
		files["nodes"] = s.slurm("scontrol", "--oneliner", "show", "nodes").Stdout
		files["output"] = s.slurm("grep", "-r", "", "output").Stdout
	}
	for name, content := range files {
		s.Check(os.WriteFile(filepath.Join(s.evidence, name), []byte(content), 0o644))
	}
	s.t.Logf("%s has the timeline of faults, the logs, and each job's state, runs and output", s.evidence)
}

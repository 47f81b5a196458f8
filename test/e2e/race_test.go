package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"

	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

// This journey has the loops, the API and the supervisor at work at the same time.
// `make test-race` runs it on a binary that has the race detector. A command that
// finds a race fails, and the server and the supervisor write it to their logs.
func TestBusyClusterHasNoDataRace(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("busy", 1, 3, rig.IdleFor(1))
	long := c.Hold("-w compute-1 --exclusive")
	lost := c.Hold("-w compute-2 --exclusive")

	c.Sh("sbatch -Q --array 1-6 -o task-%a --wrap 'echo done'")
	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{ScalingConfiguration: rig.Scaling(0, 4)})
	c.Run("inject", c.Name, "node-failure", "compute-2")
	c.Run("why", c.Name, "compute")
	c.Run("logs", c.Name, "compute")
	c.UntilSh("cat task-* | grep -c done", "6")
	c.Sh("touch release-" + lost)
	c.UntilSh(rig.JobOutcome(lost), "COMPLETED 1")

	c.Kill()
	c.Up()
	c.Release(long)
	c.UntilRunning()
	c.Run("down")

	home := statedir.Dir(c.Home)
	supervisorLogs, err := filepath.Glob(filepath.Join(home.ProviderDir(), "*.log"))
	c.Check(err)
	if len(supervisorLogs) == 0 {
		t.Fatalf("%s has no log of the supervisor's", home.ProviderDir())
	}
	for _, path := range append(supervisorLogs, home.LogPath()) {
		log, err := os.ReadFile(path)
		c.Check(err)
		if _, report, found := strings.Cut(string(log), "WARNING: DATA RACE"); found {
			t.Errorf("%s tells of a data race:%s", path, report)
		}
	}
}

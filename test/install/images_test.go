//go:build install

package install

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/rig"
)

// pendingUpdates prints how many packages of an instance have a newer version in Debian's archives.
const pendingUpdates = `apt-get update -qq --error-on=any >&2; apt-get --simulate upgrade | grep -c ^Inst || true`

func TestStockImageIsRefreshedAndRebuiltUnderACluster(t *testing.T) {
	t.Parallel()
	cache := t.TempDir()
	m := rig.New(t, "")
	base, mirrors := serveDebian(t, m)
	env := map[string]string{
		"MUSTER_CACHE": cache, "MUSTER_BASE_IMAGE": base,
		"MUSTER_DEBIAN_MIRROR": mirrors + "/mirror", "MUSTER_DEBIAN_SECURITY_MIRROR": "none",
	}
	m.AWSEnv = env
	m.Run("image", "build")
	expect(t, m.Try("", "doctor").Stdout, "stale", "muster image build --refresh")

	env["MUSTER_DEBIAN_SECURITY_MIRROR"] = mirrors + "/security"
	m.Up("--egress", "none", "--listen", "127.0.0.1:0")
	maps.Copy(m.AWSEnv, env)
	expect(t, m.Try("", "doctor").Stdout, "with Debian's security updates of")
	c := m.Elastic("lab", 0, 1)

	t.Log("a refresh leaves no update out, and harms no job")
	job, before := c.Hold(""), m.Run("image", "list", "--json")
	m.Run("image", "build", "--refresh")
	if m.Run("image", "list", "--json") == before {
		t.Error("the refresh made no new image")
	}
	script := t.TempDir() + "/check.sh"
	m.Check(os.WriteFile(script, []byte(`test "$(`+pendingUpdates+`)" = 0; apt-cache policy | grep trixie-security`), 0o600))
	m.Run("image", "build", "--name", "checked", "--script", script)
	m.Run("image", "build", "--name", "refreshed", "--from", "checked", "--refresh")
	c.Release(job)

	t.Log("a deleted cache is told of and built again, and the queue is kept")
	held := c.Sh("sbatch --parsable --hold -o held.out --wrap 'ls /etc/apt/sources.list.d'")
	rig.Until(t, "slurmctld to save the queue", func() string {
		return c.RootSh("controller", `grep -qa held.out "$(scontrol show config | awk '/^StateSaveLocation/ {print $3}')/job_state" || echo unsaved`)
	})
	m.DeleteAtOnce(cache)
	rig.Until(t, "the status to tell", func() string {
		if status := m.Try("", "status").Stdout; !strings.Contains(strings.Join(strings.Fields(status), " "), "building the stock image again") {
			return status
		}
		return ""
	})
	c.UntilSh("scontrol release "+held+" && echo released", "released")
	c.UntilSh("cat held.out", "debian-updates.list")
}

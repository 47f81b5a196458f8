package upgrade

import (
	"os"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/rig"
)

// The "host" is the test run's own network namespace.
func TestUpgradeUnderNAT(t *testing.T) {
	const forwarding = "/proc/sys/net/ipv4/ip_forward"
	m := rig.New(t, "")
	fetch := "curl -sS --max-time 20 " + m.ServeOutside()
	m.Release = release
	m.Up("--listen", "127.0.0.1:0")
	c := m.Elastic("old", 0, 2)
	job := c.Hold("--exclusive")

	t.Log("the release's supervisor keeps its way out, for old instances and new")
	m.Release = rig.Release{}
	m.Up()
	equal(t, "whom the outside hears from the login node", c.Sh(fetch), rig.HostOnLAN)
	equal(t, "whom it hears from a new node", c.Sh("srun "+fetch), rig.HostOnLAN)
	contains(t, strings.Join(strings.Fields(m.Run("status")), " "), "`sysctl -w net.ipv4.ip_forward=0`")
	c.Release(job)

	t.Log("no server switches forwarding on again")
	m.Kill()
	m.Check(os.WriteFile(forwarding, []byte("0"), 0))
	contains(t, m.Try("", "up").Stderr, "run `muster down` first")

	t.Log("the step that the status gave ends the routing")
	m.Run("down")
	m.Up()
	c.UntilSh(fetch, rig.HostOnLAN)
	setting, err := os.ReadFile(forwarding)
	m.Check(err)
	equal(t, "ip_forward", string(setting), "0\n")
	equal(t, "whether the host masquerades", strings.Contains(m.TryProgram("", "nft", "list", "ruleset").Stdout, "masquerade"), false)
	equal(t, "whether the status still tells of it", strings.Contains(m.Run("status"), "ip_forward"), false)
}

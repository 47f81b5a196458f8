package e2e

import (
	"testing"

	"github.com/muster-hpc/muster/test/rig"
)

// firewalls have the shape of each program's default rules: all drop or reject
// what is forwarded, and two also what arrives unasked.
var firewalls = map[string]string{
	"Docker": `table ip site {
		chain DOCKER-USER { return; }
		chain FORWARD {
			type filter hook forward priority filter; policy drop;
			jump DOCKER-USER
			oifname "docker0" ct state established,related accept
			iifname "docker0" accept
		}
		chain POSTROUTING {
			type nat hook postrouting priority srcnat; policy accept;
			ip saddr 172.17.0.0/16 oifname != "docker0" masquerade
		}
	}`,
	"ufw": `table ip site {
		chain INPUT {
			type filter hook input priority filter; policy drop;
			iifname "lo" accept
			ct state established,related accept
		}
		chain FORWARD {
			type filter hook forward priority filter; policy drop;
			ct state established,related accept
		}
		chain OUTPUT { type filter hook output priority filter; policy accept; }
	}`,
	"firewalld": `table ip site {
		chain filter_INPUT {
			type filter hook input priority filter + 10; policy accept;
			ct state established,related accept
			iifname "lo" accept
			reject with icmp admin-prohibited
		}
		chain filter_FORWARD {
			type filter hook forward priority filter + 10; policy accept;
			ct state established,related accept
			ct status dnat accept
			reject with icmp admin-prohibited
		}
	}`,
}

// It is not parallel, as it changes the rules of the test run's namespace.
func TestNATNeedsNoForwardingAndNoHoleInAFirewall(t *testing.T) {
	const forwarding = "/proc/sys/net/ipv4/ip_forward"
	m := rig.New(t, "")
	outside := m.ServeOutside()
	before := shell(t, "cat "+forwarding+"; echo 0 >"+forwarding)
	const noFirewall = "table ip site\ndelete table ip site\n"
	load := func(rules string) {
		t.Helper()
		result := m.TryProgram(noFirewall+rules, "nft", "--file", "-")
		equal(t, "the status of nft, after "+result.Stderr, result.Code, 0)
	}
	t.Cleanup(func() {
		load("")
		shell(t, "echo "+before+" >"+forwarding)
	})

	m.Up("--listen", "127.0.0.1:0")
	c := m.Elastic("open", 0, 1)
	for name, rules := range firewalls {
		load(rules)
		heard := c.Sh("srun --quiet curl -sS --max-time 20 " + outside + " 2>&1 || true")
		equal(t, "whom the outside hears from a job beside "+name, heard, rig.HostOnLAN)
	}
	equal(t, "the links on which the host forwards", shell(t, "grep -l 1 /proc/sys/net/ipv4/conf/*/forwarding || true"), "")
}

package amazon

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

var testBoot = link.Boot{SlurmVersion: "25.11", RunningSlurm: "24.11", Region: "eu-west-2", Endpoint: "http://10.1.0.2:4580"}

// diskWith takes paths, each followed by its content.
func diskWith(t *testing.T, files ...string) disk {
	t.Helper()
	d := disk(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		if err := d.write(files[i], 0o644, files[i+1]); err != nil {
			t.Fatal(err)
		}
	}
	return d
}

func (d disk) read(path string) string {
	text, _ := os.ReadFile(d.at(path))
	return string(text)
}

func (d disk) target(path string) string {
	target, _ := os.Readlink(d.at(path))
	return target
}

func boot(t *testing.T, d disk, b link.Boot, hasSystemd bool) {
	t.Helper()
	if err := d.prepare(b, hasSystemd); err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestSlurmIsUnderBothVersions(t *testing.T) {
	for _, running := range []string{"24.11", "25.11"} {
		d, b := diskWith(t, "/usr/local/bin/srun", "", "/usr/sbin/slurmd", ""), testBoot
		b.RunningSlurm = running
		boot(t, d, b, false)
		for _, version := range []string{running, b.SlurmVersion} {
			equal(t, "sbatch", d.target(programsPrefix+version+"/bin/sbatch"), "/usr/local/bin/sbatch")
			equal(t, "sackd", d.target(programsPrefix+version+"/sbin/sackd"), "/usr/sbin/sackd")
			if !d.has(pluginsPrefix + version + "/plugstack.conf.d") {
				t.Errorf("%s has no folder for SPANK", version)
			}
		}
	}
}

func TestPluginsThatAnImageHasForEitherVersionAreUsed(t *testing.T) {
	for _, version := range []string{"24.11", "25.11"} {
		d := diskWith(t, pluginsPrefix+version+"/cli_filter.lua", "baked")
		boot(t, d, testBoot, false)
		equal(t, "the filter", d.read(d.target(slurm.PluginLink)+"/cli_filter.lua"), "baked")
		equal(t, "the stack", d.read(slurm.PlugStackPath), "include "+pluginsPrefix+version+"/plugstack.conf.d/*.conf\n")
	}
}

func TestARebootKeepsWhatScriptsChanged(t *testing.T) {
	d := diskWith(t, "/usr/bin/apt-get", "", "/etc/environment", "AWS_REGION=mine\nLANG=C")
	boot(t, d, testBoot, false)
	if err := os.WriteFile(d.at("/usr/bin/dnf"), []byte("real"), 0); err != nil {
		t.Fatal(err)
	}
	boot(t, d, testBoot, false)
	equal(t, "dnf", d.read("/usr/bin/dnf"), "real")
	equal(t, "the environment", d.read("/etc/environment"), strings.Join(Env(testBoot)[1:], "\n")+"\nAWS_REGION=mine\nLANG=C")
}

func TestShimsGoOnlyWhereTheyAreNeeded(t *testing.T) {
	programs := func(d disk) string {
		first, _ := filepath.Glob(d.at("/usr/bin/*"))
		second, _ := filepath.Glob(d.at("/usr/local/bin/*"))
		var names []string
		for _, path := range append(first, second...) {
			names = append(names, filepath.Base(path))
		}
		return strings.Join(names, " ")
	}
	debian, rocky := diskWith(t, "/usr/bin/apt-get", ""), diskWith(t, "/usr/bin/yum", "real")
	boot(t, debian, testBoot, false)
	boot(t, rocky, testBoot, true)
	equal(t, "on Debian", programs(debian), "amazon-linux-extras apt-get dnf rpm yum modprobe sysctl systemctl timedatectl")
	equal(t, "with yum and systemd", programs(rocky), "yum modprobe sysctl timedatectl")
	equal(t, "the image's yum", rocky.read("/usr/bin/yum"), "real")
}

func TestALoginShellKeepsTheRegionThatItWasGiven(t *testing.T) {
	d := diskWith(t)
	boot(t, d, testBoot, false)
	cmd := exec.Command("sh", "-c", `. "$0"; printenv AWS_REGION AWS_ENDPOINT_URL`, d.at("/etc/profile.d/00-muster-aws.sh"))
	cmd.Env = []string{"AWS_REGION=mine"}
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "the settings", string(out), "mine\n"+testBoot.Endpoint+"\n")
}

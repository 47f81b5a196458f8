package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/pcs"

	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/test/rig"
)

// lennardJones melts a crystal, which is the field's usual measure of molecular dynamics.
const lennardJones = `units lj
atom_style atomic
lattice fcc 0.8442
region box block 0 ${cells} 0 ${cells} 0 ${cells}
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 1.44 1 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neigh_modify delay 0 every 20 check no
fix 1 all nve
run ${steps}
`

const lammpsRounds = 11

// melts are LAMMPS's own small problem, in which messages count for most, and one eight times as large.
var melts = []struct {
	atoms        string
	cells, steps int
}{{"32,000", 20, 500}, {"256,000", 40, 100}}

// measureLAMMPS runs two ranks on two nodes of one core, and on the host, by turns.
func (b *bench) measureLAMMPS() {
	m := rig.Start(b, "instanceTypes: [{name: one, vcpus: 1, memoryMiB: 2048}]")
	images := b.openImages()
	built, err := images.Get("bench-lammps") // `make bench` builds it, as there is no network here
	b.check(err)
	id := built.ID
	c := m.CreateCluster("lammps")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("one", 2, 2, rig.OfType("one"), func(in *pcs.CreateComputeNodeGroupInput) { in.AmiId = &id }))
	c.Sh("srun -Q -N2 tee /tmp/melt >/dev/null <<'END'\n" + lennardJones + "END")
	onHost := b.prepareLAMMPSOnHost(images, id)

	for _, melt := range melts {
		lammps := fmt.Sprintf("lmp -log none -var cells %d -var steps %d -in /tmp/melt", melt.cells, melt.steps)
		var nodes, host, hostByTCP times
		for range lammpsRounds {
			nodes = append(nodes, b.loopTime(c.Sh("sbatch -Q -W -N2 -o melt.out --wrap 'mpirun "+lammps+"'; cat melt.out")))
			host = append(host, b.loopTime(onHost(lammps)))
			hostByTCP = append(hostByTCP, b.loopTime(onHost("--mca btl self,tcp --mca btl_tcp_if_include lo "+lammps)))
		}
		compare := func(measure, baselineName string, baseline times) {
			share := 100 * baseline.median() / nodes.median()
			b.compare(measure, nodes.String(), baselineName+": "+baseline.String(), fmt.Sprintf("%.1f%% of its speed; at least 97%%", share), share >= 97)
		}
		compare("LAMMPS with "+melt.atoms+" atoms, on two nodes of one core", "The same two ranks on the host", host)
		compare("The same", "On the host, over TCP", hostByTCP)
	}
}

// prepareLAMMPSOnHost returns a function that runs the image's own mpirun with only a change of root, so that
// both sides have the same build. The ranks are bound to a core each, and by default talk through shared memory.
func (b *bench) prepareLAMMPSOnHost(images *image.Store, imageID string) func(arguments string) string {
	layers, _, err := images.Rootfs(imageID)
	b.check(err)
	dir, err := os.MkdirTemp("", "muster-lammps-")
	b.check(err)
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	b.check(os.WriteFile(filepath.Join(dir, "melt"), []byte(lennardJones), 0o600))
	const script = `mkdir -p root; mount -t overlay -o "lowerdir=$0" overlay root
for shared in proc sys dev; do mount --rbind /$shared root/$shared; done; mount --bind . root/tmp
exec chroot root env -i PATH=/usr/bin HOME=/tmp mpirun --allow-run-as-root --bind-to core -n 2 `
	return func(arguments string) string {
		cmd := exec.Command("unshare", "--mount", "sh", "-ec", script+arguments, strings.Join(layers, ":"))
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		if err != nil {
			b.Fatalf("LAMMPS on the host: %v\n%s", err, output)
		}
		return string(output)
	}
}

var loopTimeLine = regexp.MustCompile(`Loop time of (\S+) on 2 procs`)

// loopTime returns the seconds that LAMMPS says its steps took on two ranks.
func (b *bench) loopTime(output string) float64 {
	match := loopTimeLine.FindStringSubmatch(output)
	if match == nil {
		b.Fatalf("LAMMPS did not run on two ranks:\n%s", output)
	}
	return b.number(match[1])
}

package e2e

import (
	"testing"

	"github.com/muster-hpc/muster/test/rig"
)

// buildImage makes a root folder with a few programs, and x.sif from it.
const buildImage = `mkdir -p root/{usr/{bin,lib,lib64,sbin},etc,dev,proc,sys,tmp,home,mnt}
for folder in bin lib lib64 sbin; do ln -s usr/$folder root/$folder; done
for program in /usr/bin/{sh,cat,id,ls,head,wc}; do
	cp -L --parents $program $(ldd $program | grep -o '/[^ ]*') root
done
echo 'in the image' >root/etc/mark; touch root/etc/{passwd,group}
apptainer --silent build x.sif root
cat >sum.c <<'END'
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
	int rank, inside = access("/etc/mark", F_OK) == 0, sum;
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Allreduce(&inside, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	if (rank == 0) printf("%d ranks in the image\n", sum);
	return MPI_Finalize();
}
END
mpicc -o sum sum.c`

// standInGPU is a device that needs no driver, under NVIDIA's names.
const standInGPU = `cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices: [{name: "0", containerEdits: {deviceNodes: [{path: /dev/nvidia0, hostPath: /run/card0}]}}]
containerEdits:
  mounts: [{hostPath: /run/nvidia-smi, containerPath: /usr/bin/nvidia-smi, options: [ro, nosuid, nodev, bind]}]
`

func TestJobsRunContainers(t *testing.T) {
	t.Parallel()
	tools := rig.FindJobTools(t)
	m := rig.New(t, tools.YAML()+`host: {gpus: [nvidia.com/gpu=0]}
instanceTypes: [{name: plain, vcpus: 1, memoryMiB: 1024}, {name: gpu, vcpus: 1, memoryMiB: 1024, gpus: 1}]`)
	host := newSandbox(t, m, 0, ownEtc+"\nmknod -m 600 /run/card0 c 1 5", t.TempDir())
	host.write("/etc/cdi/nvidia.yaml", standInGPU, 0o644)
	host.write("/run/nvidia-smi", "#!/bin/sh\necho stand-in\n", 0o755)
	host.run(t, rig.Binary(), "up", "--egress", "none", "--listen", "127.0.0.1:0")
	m.Up()
	c, mount := m.CreateCluster("nested"), m.UserData(tools.Mount())
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("plain", 1, 1, rig.OfType("plain"), mount), c.CreateGroup("gpu", 1, 1, rig.OfType("gpu"), mount))
	c.UntilRunning("gpu-1", "plain-1")
	// Apptainer finds its helpers beside itself. The environment's other programs stay out of the way.
	start := "export PATH=$PATH:'" + tools.Prefix + "/bin' APPTAINER_SILENT=true\n"
	batch(c, "-N1", start+buildImage)
	c.RootSh("gpu-1", "echo 'int cuInit(void) { return 0; }' | gcc -shared -x c -Wl,-soname,libcuda.so.1 -o /usr/lib/libcuda.so.1 -; ldconfig")
	inJob := func(flags, script string) string {
		return m.Run("exec", c.Name, "--", "bash", "-ec", "srun -Q "+flags+` bash -ec "$0" 2>&1`, start+script)
	}

	const look = ` sh -c 'cat /etc/mark; id -u'`
	for _, runner := range []string{
		"apptainer exec x.sif", "apptainer exec --unsquash x.sif", "apptainer exec -C x.sif",
		"bwrap --bind root / --unshare-all --proc /proc --dev /dev", "ch-run root --",
	} {
		equal(t, runner, inJob("-N1", runner+look), "in the image\n1000")
	}
	equal(t, "the image's mount", inJob("-N1", "apptainer exec x.sif cat /proc/self/mountinfo >/dev/null; apptainer -d exec x.sif id 2>&1 | grep -c -m1 'squashfuse'"), "1")
	within(t, "the processes that -C shows", inJob("-N1", "apptainer exec -C x.sif sh -c 'ls -d /proc/[0-9]* | wc -l'"), 1, 6)
	equal(t, "the GPU", inJob("--gres=gpu:1", `apptainer exec --nv -C x.sif sh -c 'nvidia-smi; head -c 3 /dev/nvidia0 | wc -c; cd /.singularity.d/libs; ls libcuda*'`),
		"stand-in\n3\nlibcuda.so.1")
	const withMPI = " apptainer exec --bind /usr,/etc/alternatives,/etc/ld.so.cache,/etc/openmpi x.sif ./sum\n"
	equal(t, "MPI across nodes", batch(c, "-N2", start+"srun"+withMPI+"mpirun"+withMPI), "2 ranks in the image\n2 ranks in the image")

	// What containers need gives a node's root no way to the host.
	for _, attempt := range []string{
		"mount -t proc proc /mnt; echo 1 >/mnt/sys/vm/drop_caches", "mount -t proc proc /mnt; head -c 1 /mnt/timer_list",
		"mount -t sysfs -o rw sysfs /mnt", "mknod /tmp/disk b 7 0",
	} {
		fails(t, m.Try("", "exec", c.Name, "--node", "plain-1", "--user", "root", "--", "unshare", "--mount", "sh", "-ec", attempt))
	}
}

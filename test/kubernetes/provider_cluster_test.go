//go:build kubernetes

package kubernetes

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/test/rig"
)

// apart is a template that keeps two nodes off one machine.
const apart = `  evictionNotice: 15s
  podTemplate:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchExpressions:
              - {key: muster/node, operator: In, values: [compute-1, compute-2]}
`

// The steps share the example's cluster, and each needs what the last left.
func TestProviderRunsTheExample(t *testing.T) {
	t.Parallel()
	s := newSite(t, apart).start()
	wantWithin(t, s.Run("doctor"), "Kubernetes permissions", "a node and a function would be admitted")
	wantWithin(t, s.Run("deploy", "../../examples/cloudformation/cluster.yaml", "--stack", "lab"), "The stack lab is created", "Nodes are Pods")
	for _, step := range []struct {
		name string
		run  func(*testing.T, *site, *rig.Cluster)
	}{
		{"an MPI job runs from zero on both kubelets", mpiOnBothKubelets},
		{"a job goes on without the API server, the server and the controller", jobOutlivesAll},
		{"a job may finish within an eviction's notice", finishWithinNotice},
		{"deleting a busy Pod requeues its job", deleteBusyPod},
		{"down keeps the queue", downAndUp},
		{"destroying leaves only the home", destroyAndPurge},
	} {
		if !t.Run(step.name, func(t *testing.T) {
			s, c := s.in(t, "demo")
			step.run(t, s, c)
		}) {
			t.Log(s.tryKubectl("get", "pods", "--output", "wide", "--show-labels").Stdout)
			return
		}
	}
}

func mpiOnBothKubelets(t *testing.T, s *site, c *rig.Cluster) {
	source, err := os.ReadFile("../../examples/mpi/hello.c")
	s.Check(err)
	s.pod("login")
	wantEqual(t, "the compiler's complaints", c.Try(string(source), "exec", c.Name, "--", "sh", "-c", "cat >hello.c && mpicc -o hello hello.c").Stderr, "")
	wantEqual(t, "the nodes at first", len(c.Nodes()), 0)
	wantWithin(t, c.Sh("srun -N2 --ntasks-per-node=2 ./hello"), "rank 0 of 4 on compute-1", "rank 3 of 4 on compute-2", "add up to 6")

	first, second := s.pod("compute-1"), s.pod("compute-2")
	if first.Spec.NodeName == second.Spec.NodeName {
		t.Errorf("both nodes are on %s", first.Spec.NodeName)
	}
	wantEqual(t, "a node's limits", fmt.Sprint(first.Spec.Containers[0].Resources.Limits.Cpu(), first.Spec.Containers[0].Resources.Limits.Memory()), "2 4Gi")
	wantEqual(t, "the addresses of a live node, an absent one and no node",
		c.RootSh("compute-1", "for n in compute-2 compute-4 compute-5; do getent hosts $n || echo none; done | cut -d' ' -f1 | xargs"), second.Status.PodIP+" 233.252.0.1 none")

	var boot link.Boot
	s.Check(json.Unmarshal([]byte(c.RootSh("compute-1", "cat /opt/muster/boot.json")), &boot))
	if strings.Contains(s.kubectl("get", "pods,configmaps", "--output", "json"), boot.SecretAccessKey) {
		t.Error("a node's key is outside its Secret")
	}
	wantEqual(t, "what a job can read of keys and tokens",
		c.Sh("srun sh -c 'for f in /opt/muster/boot.json /opt/muster/storage /var/run/secrets; do test -r $f && echo $f; done; echo end'"), "end")
}

func jobOutlivesAll(t *testing.T, s *site, c *rig.Cluster) {
	job := c.Hold("-N2")
	first := s.pod("compute-1")

	s.api.setAway(true)
	defer s.api.setAway(false)
	s.untilLogged("cannot watch Pods")
	s.Kill()
	wantEqual(t, "the job's state with no server", s.kubectl("exec", first.Name, "--", "squeue", "-h", "-j", job, "-o", "%T"), "RUNNING")
	s.Up()
	wantEqual(t, "a step of the job", c.Sh("srun --jobid "+job+" --overlap -N2 hostname | sort | xargs"), "compute-1 compute-2")
	s.api.setAway(false)

	controller := s.pod("controller")
	queued := c.Sh("sbatch --parsable --hold --wrap true")
	s.Check(kube.Client.CoreV1().Pods(s.namespace).Delete(t.Context(), controller.Name, metav1.DeleteOptions{}))
	if successor := s.pod("controller"); successor.Name == controller.Name {
		t.Fatal("the controller was not replaced")
	}
	c.UntilSh(rig.JobOutcome(queued), "PENDING 0")
	c.Release(job)
	c.Sh("scontrol release " + queued)
	c.UntilSh(rig.JobOutcome(queued), "COMPLETED 0")
	wantEqual(t, "the first node's Pod", s.pod("compute-1").Name, first.Name)
}

func finishWithinNotice(t *testing.T, s *site, c *rig.Cluster) {
	job := c.Hold("-w compute-2")
	doomed := s.pod("compute-2").Name
	s.Check(kube.Client.CoreV1().Pods(s.namespace).Delete(t.Context(), doomed, *metav1.NewDeleteOptions(3600)))
	c.UntilSh("sinfo -h -n compute-2 -o %E | grep -c interrupted", "1")
	c.Release(job)
	// The idle node does not sit out the rest of its hour.
	rig.UntilEqual(t, "the Pod", "", func() string { return s.kubectl("get", "pod", doomed, "--ignore-not-found", "--output", "name") })
}

func deleteBusyPod(t *testing.T, s *site, c *rig.Cluster) {
	job := c.Hold("-w compute-1")
	busy := s.busyPod()
	if err := s.evict(busy.Name); !apierrors.IsTooManyRequests(err) {
		t.Fatalf("evicting a busy Pod gave %v, want the budget's refusal", err)
	}

	s.Check(kube.Client.CoreV1().Pods(s.namespace).Delete(t.Context(), busy.Name, metav1.DeleteOptions{}))
	c.UntilSh("squeue -h -j "+job+" -O restartcnt | xargs", "1")
	c.Sh("touch release-" + job)
	c.UntilSh(rig.JobOutcome(job), "COMPLETED 1")
	for _, node := range c.Nodes("--all") {
		if node.InstanceID == busy.Labels["muster/instance"] {
			wantWithin(t, string(node.Reason)+" "+node.Detail, "EXTERNALLY_TERMINATED", "interrupted")
		}
	}
	wantEqual(t, "the node's new address", c.Sh("srun -w compute-1 true; getent hosts compute-1 | cut -d' ' -f1"), s.pod("compute-1").Status.PodIP)
}

func downAndUp(t *testing.T, s *site, c *rig.Cluster) {
	job := c.Sh("sbatch --parsable --hold --wrap true")
	s.Run("down")
	wantEqual(t, "the Pods and Secrets", s.kubectl("get", "pods,secrets", "--output", "name"), "")

	s.editSettings(s.namespace, "elsewhere")
	wantWithin(t, s.Try("", "up").Stderr, "kubernetes.namespace: the cluster demo is in "+s.namespace)
	s.editSettings("elsewhere", s.namespace)
	s.Up()
	c.UntilSh(rig.JobOutcome(job), "PENDING 0")
}

func destroyAndPurge(t *testing.T, s *site, c *rig.Cluster) {
	claim := "home-" + strings.ReplaceAll(c.Resource("demo").ID, "_", "-")
	s.Run("destroy", "lab")
	rig.UntilEqual(t, "what is left", "persistentvolumeclaim/"+claim, s.made)
	volume := s.kubectl("get", "persistentvolumeclaim", claim, "--output", "jsonpath={.spec.volumeName}")
	_, err := os.Stat(filepath.Join(kube.VolumeDir(volume), "ec2-user", "hello"))
	s.Check(err)
	s.Run("down", "--purge")
	rig.UntilEqual(t, "what a purge leaves", "", s.made)
}

//go:build kubernetes

package kubernetes

import (
	"bytes"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

// tap stands for the network between Pods and their server, and keeps all that crosses it.
type tap struct {
	mu   sync.Mutex
	seen bytes.Buffer
}

type tappedConn struct {
	net.Conn
	tap *tap
}

func (c tappedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.tap.keep(p[:n])
	return n, err
}

func (c tappedConn) Write(p []byte) (int, error) {
	c.tap.keep(p)
	return c.Conn.Write(p)
}

func (t *tap) keep(p []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen.Write(p)
}

func (t *tap) text() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen.String()
}

// tapEndpoint takes the endpoint's address, and has the server listen behind it.
func (s *site) tapEndpoint() *tap {
	listener, err := net.Listen("tcp", s.address)
	s.Check(err)
	s.t.Cleanup(func() { _ = listener.Close() })
	behind, wire := s.freeAddress(), &tap{}
	s.editSettings("  image:", "  listen: "+behind+"\n  image:")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go rig.Relay(tappedConn{conn, wire}, behind)
		}
	}()
	return wire
}

const answeringFunction = `import cfnresponse
def handler(event, context):
    cfnresponse.send(event, context, cfnresponse.SUCCESS, {"Report": "answer-to-" + event["ResourceProperties"]["Name"]})
`

func TestNoSecretCrossesTheNetworkInClear(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.editSettings("https://", "http://") // TLS does not depend on the spelling
	wire := s.tapEndpoint()
	c := s.start().CreateCluster("lab")
	script := s.Script("setup", "echo text-of-a-script >/etc/greeting", "TERMINATE")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 1, rig.Stages([]rig.Action{script}, nil)))
	s.Upload("input", "text-of-an-object\n")

	wantEqual(t, "what a job reads", c.Sh("srun sh -c 'cat /etc/greeting; aws s3 cp s3://"+rig.Bucket+"/input -' | xargs"), "text-of-a-script text-of-an-object")
	wantEqual(t, "a root command", c.RootSh("compute-1", "echo text-of-a-command"), "text-of-a-command")
	deployed := s.Run("deploy", "../e2e/testdata/functions/one.yaml", "--stack", "one", "-p", "Code="+answeringFunction, "-p", "Name=text-of-an-event")
	wantWithin(t, deployed, "answer-to-text-of-an-event")
	slurmKey := c.RootSh("compute-1", "base64 -w0 /etc/slurm/slurm.key")

	seen := wire.text()
	if len(seen) < len(slurmKey) || slurmKey == "" {
		t.Fatalf("the tap has %d bytes, and Slurm's key %d", len(seen), len(slurmKey))
	}
	for _, secret := range []string{slurmKey[:40], "text-of-a-script", "text-of-an-object", "text-of-a-command", "text-of-an-event", "AWS4-HMAC", "HTTP/1.1"} {
		if strings.Contains(seen, secret) {
			t.Errorf("%q crossed the network in clear", secret)
		}
	}
	if reply, err := http.Get("http://" + s.address + "/healthz"); err == nil {
		t.Errorf("the Pods' port answers plain HTTP with %s", reply.Status)
		s.Check(reply.Body.Close())
	}
	wantWithin(t, s.Run("status"), "write https://")
}

// replacesPodsAfterTheirJobs restarts the server after a change that leaves every Pod unable to reach it.
func replacesPodsAfterTheirJobs(t *testing.T, s *site, c *rig.Cluster, change func(), wantReason string) {
	running := c.Hold("-N1")
	queued := c.Sh("sbatch --parsable --hold --wrap true")
	node, controller := s.pod("compute-1").Name, s.pod("controller").Name

	change()
	s.Up()
	c.UntilSh("sinfo -h -n compute-1 -o %T", "draining")
	wantWithin(t, c.Sh("sinfo -h -n compute-1 -o %E"), wantReason)
	if s.pod("controller").Name == controller {
		t.Error("the controller was not replaced")
	}
	wantEqual(t, "the busy node's Pod", s.pod("compute-1").Name, node)
	c.Release(running)
	c.Sh("scontrol release " + queued)
	c.UntilSh(rig.JobOutcome(queued), "COMPLETED 0")
	if s.pod("compute-1").Name == node {
		t.Error("a new job ran on the node that is cut off")
	}
	wantEqual(t, "a command on the new node", c.RootSh("compute-1", "hostname"), "compute-1")
}

func TestJobsOutliveAChangeOfTheServersAddressOrAuthority(t *testing.T) {
	t.Parallel()
	s := newSite(t, "").start()
	c := s.Elastic("lab", 0, 1)
	replacesPodsAfterTheirJobs(t, s, c, func() { s.editSettings(s.address, s.freeAddress()) }, "when the server was at "+s.address)
	replacesPodsAfterTheirJobs(t, s, c, func() {
		s.Kill()
		s.Check(os.RemoveAll(statedir.Dir(s.Home).TLSDir()))
	}, "TLS authority")
}

func TestJobsOutliveTheUpgradeToTLS(t *testing.T) {
	t.Parallel()
	built, err := exec.Command("../../scripts/build-release", "06faee1").Output()
	s := newSite(t, "")
	s.Check(err)
	s.Release.Binary = strings.TrimSpace(string(built))
	oldImage, err := kube.LoadMuster(t.Context(), s.Release.Binary)
	s.Check(err)
	s.editSettings(musterImage, oldImage)
	s.editSettings("https://", "http://")
	c := s.start().Elastic("lab", 0, 1)

	replacesPodsAfterTheirJobs(t, s, c, func() {
		// Whoever forgets to push the new image is told so, and loses nothing.
		s.Release = rig.Release{}
		s.Up()
		s.untilLogged("the muster in its image is older than the server")
		s.editSettings(oldImage, musterImage)
	}, "TLS authority")
}

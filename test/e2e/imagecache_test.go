package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/test/rig"
)

// fillCache is a script that gives the cache $2 the images of the cache $1, as
// hard links and without their packed layers. The index comes last, as in a build.
const fillCache = `mkdir -p "$2/images"; cd "$1/images"
flock --shared catalog.lock sh -ec '
	touch "$0/catalog.lock"
	cp -al layers "$0"
	find users oci/blobs -type f -size -64k | xargs cp --parents -t "$0"
	cp oci/index.json "$0/index"; mv "$0/index" "$0/oci/index.json"' "$2/images"`

// ownCache is an image cache that a test may damage. Its Debian mirror has nothing.
type ownCache struct {
	shared, dir string
	env         map[string]string
}

func newOwnCache(t *testing.T) ownCache {
	paths, err := config.Locate()
	if err != nil {
		t.Fatal(err)
	}
	// Hard links need one file system.
	dir, err := os.MkdirTemp(filepath.Dir(paths.Cache), "muster-test-cache-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	mirror := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(mirror.Close)
	return ownCache{paths.Cache, dir, map[string]string{"MUSTER_CACHE": dir, "MUSTER_DEBIAN_MIRROR": mirror.URL, "MUSTER_DEBIAN_SECURITY_MIRROR": mirror.URL}}
}

func (o ownCache) fill(t *testing.T, m *rig.Muster) {
	t.Helper()
	result := m.TryProgram("", "sh", "-ec", fillCache, "sh", o.shared, o.dir)
	equal(t, "the status of the copy, after "+result.Stderr, result.Code, 0)
}

// start returns an installation that is up on the cache.
func (o ownCache) start(t *testing.T) *rig.Muster {
	m := rig.New(t, "")
	o.fill(t, m)
	m.AWSEnv = maps.Clone(o.env)
	m.Up("--egress", "none", "--listen", "127.0.0.1:0")
	maps.Copy(m.AWSEnv, o.env)
	return m
}

// buildNamed builds an image whose file /opt/image has its name, and returns its id.
func buildNamed(t *testing.T, m *rig.Muster, name string) string {
	script := filepath.Join(t.TempDir(), "name.sh")
	m.Check(os.WriteFile(script, []byte("echo "+name+" >/opt/image"), 0o600))
	return m.Run("image", "build", "--name", name, "--script", script)
}

func untilStatusSays(t *testing.T, m *rig.Muster, text string) string {
	t.Helper()
	var status string
	rig.Until(t, fmt.Sprintf("the status to say %q", text), func() string {
		if status = strings.Join(strings.Fields(m.Try("", "status").Stdout), " "); !strings.Contains(status, text) {
			return "the status: " + status
		}
		return ""
	})
	return status
}

// test/install has the same on a mirror from which the server can build.
func TestImageCacheIsDeletedUnderACluster(t *testing.T) {
	t.Parallel()
	cache := newOwnCache(t)
	m := cache.start(t)
	c := clusterOnImage(m, "lab", buildNamed(t, m, "science"))
	running := c.Hold("")
	queued := c.Sh("sbatch --parsable -o queued.out --exclusive --wrap 'cat /opt/image'")
	rig.Until(t, "slurmctld to save the queue", func() string {
		return c.RootSh("controller", `grep -qa queued.out "$(scontrol show config | awk '/^StateSaveLocation/ {print $3}')/job_state" || echo unsaved`)
	})
	untilStatusSays(t, m, "lab")

	m.DeleteAtOnce(cache.dir)
	contains(t, untilStatusSays(t, m, "could not build the stock image"), image.DefaultID, "science")
	equal(t, "the instances that run without their files", len(m.Agents()), 0)

	cache.fill(t, m)
	c.UntilSh("squeue -h -o %i -S i | xargs", running+" "+queued)
	contains(t, untilStatusSays(t, m, "has lost the image science"), "muster image import", "amiId")
	rig.Until(t, "the node's end to be recorded", func() string {
		if nodes := c.Run("nodes", c.Name, "--all", "--json"); !strings.Contains(nodes, "deleted from the image cache") {
			return nodes
		}
		return ""
	})

	c.Sh("touch release-" + running)
	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{AmiId: new(buildNamed(t, m, "again"))})
	c.UntilSh("cat queued.out", "again")
	c.UntilSh(rig.JobOutcome(running), "COMPLETED 1")
	if status := m.Run("status"); strings.Contains(status, "image cache") {
		t.Errorf("the status is still:\n%s", status)
	}
}

func TestANamedImageIsKeptAndNeverSwapped(t *testing.T) {
	t.Parallel()
	cache := newOwnCache(t)
	m := cache.start(t)
	first, second, templated := buildNamed(t, m, "first"), buildNamed(t, m, "second"), buildNamed(t, m, "templated")
	buildNamed(t, m, "spare")
	template, err := ec2.NewFromConfig(m.Config()).CreateLaunchTemplate(t.Context(), &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("nodes"), LaunchTemplateData: &ec2types.RequestLaunchTemplateData{ImageId: &templated},
	})
	m.Check(err)
	c := clusterOnImage(m, "lab", first, func(in *pcs.CreateComputeNodeGroupInput) {
		in.CustomLaunchTemplate = &types.CustomLaunchTemplate{Id: template.LaunchTemplate.LaunchTemplateId, Version: new("1")}
	})
	equal(t, "the first job's image", c.Sh("srun cat /opt/image"), "first")
	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{AmiId: &second})
	c.UntilRunning()

	// Another installation that shares the cache must not remove them either.
	neighbour := rig.New(t, "")
	neighbour.AWSEnv = cache.env
	for _, name := range []string{"first", "second", "templated"} {
		fails(t, m.Try("", "image", "rm", name), "group compute of cluster lab")
		fails(t, neighbour.Try("", "image", "rm", name), "group compute of cluster lab", m.Home)
	}
	m.Run("image", "rm", "spare")

	// Without its image the group waits, and does not go back to the one before.
	store, err := image.Open(cache.dir)
	m.Check(err)
	layers, _, err := store.Rootfs(second)
	m.Check(err)
	m.Check(os.Rename(layers[0], layers[0]+"-away"))
	job := c.Sh("sbatch --parsable -o next.out --wrap 'cat /opt/image'")
	untilStatusSays(t, m, "has lost the image")
	c.UntilSh("sinfo -hR -o %E | grep -c 'missing from the image cache'", "1")
	m.Check(os.Rename(layers[0]+"-away", layers[0]))
	c.UntilSh("cat next.out", "second")
	c.UntilSh("squeue -h -t all -o %T -j "+job, "COMPLETED")

	m.Run("down")
	fails(t, m.Try("", "image", "rm", "second"), "group compute of cluster lab")
	m.Run("image", "rm", "first")
}

func TestLoginInstanceIsReplacedOnRequest(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("lab", 0, 1)
	job := c.Hold("")
	c.Sh("touch /tmp/old")
	fails(t, c.Try("", "replace", c.Name, "login"), "ends its sessions", "--now")
	c.Run("replace", c.Name, "login", "--now")
	c.UntilSh("test -e /tmp/old || echo new", "new")
	c.UntilSh(rig.JobOutcome(job), "RUNNING 0")
	c.Release(job)
}

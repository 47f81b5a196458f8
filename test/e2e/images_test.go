package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"log"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/test/rig"
)

// clusterOnImage returns a cluster whose default queue has one node of an image.
func clusterOnImage(m *rig.Muster, name, id string, edits ...func(*pcs.CreateComputeNodeGroupInput)) *rig.Cluster {
	c := m.CreateCluster(name)
	group := c.CreateGroup("compute", 0, 1, append(edits, func(in *pcs.CreateComputeNodeGroupInput) { in.AmiId = &id })...)
	c.CreateQueue("batch", rig.Settings("Default=YES"), group)
	return c
}

// systemdUserData runs while systemd is still booting, and before slurmd.
const systemdUserData = `#!/bin/bash -e
timedatectl set-timezone Asia/Tokyo
systemctl restart slurmd
echo 'none /srv tmpfs defaults 0 0' >>/etc/fstab
cd /etc/systemd/system
printf '[Service]\nExecStart=/bin/sh -c "echo hello from the unit; exec sleep 600"\nExecStop=/bin/touch /var/tmp/stopped\nPrivateDevices=yes\n[Install]\nWantedBy=multi-user.target\n' >demo.service
printf '[Service]\nType=oneshot\nExecStart=/bin/touch /run/ticked\n' >tick.service
printf '[Timer]\nOnActiveSec=10ms\nAccuracySec=1ms\n' >tick.timer
systemctl daemon-reload
systemctl enable --now demo
systemctl start tick.timer
`

func TestSystemdImage(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	equal(t, "the id", m.Run("image", "build", "systemd"), image.SystemdID)
	restarts := m.Script("restarts", "set -e; for i in 1 2 3 4; do systemctl restart slurmd; done", "")
	c := clusterOnImage(m, "units", image.SystemdID, m.UserData(systemdUserData), rig.Stages(nil, []rig.Action{restarts}))
	root := func(script string) string { t.Helper(); return c.RootSh("compute-1", script) }
	untilRoot := func(script, want string) {
		t.Helper()
		rig.UntilEqual(t, script, want, func() string {
			return c.Try("", "exec", c.Name, "--node", "compute-1", "--user", "root", "--", "bash", "-c", script).Stdout
		})
	}

	c.Sh("sbatch --wrap true")
	c.UntilLogged("compute-1", "boot finished")
	equal(t, "the first process", c.Sh("srun cat /proc/1/comm"), "systemd")
	equal(t, "the system's state", root("systemctl is-system-running --wait || systemctl --failed"), "running")
	equal(t, "a job's limits", c.Sh("srun --propagate=NONE bash -c 'ulimit -Hn -Hl'"), c.Sh("ulimit -Hn -Hl"))

	// systemd's own timedatectl agrees with the one that user data ran.
	equal(t, "the time zone", root("date +%z; /usr/bin/timedatectl show -P Timezone"), "+0900\nAsia/Tokyo")
	equal(t, "a job's tools", c.Sh("srun bash -ec '"+throughTheShim+"module --version 2>/dev/null; ec2-metadata -t; readlink /bin/sh'"), "instance-type: c7a.large\nbash")

	// Units, timers and the journal.
	untilRoot("ls /run/ticked", "/run/ticked")
	untilRoot("journalctl -u demo -o cat | grep -c '^hello'", "1")
	root("systemctl restart demo; rm /var/tmp/stopped")
	untilRoot("journalctl -u demo -o cat | grep -c '^hello'", "2")
	equal(t, "what a job sees", c.Sh("srun systemctl is-active demo slurmd | xargs"), "active active")

	// slurmd's unit drives the agent's slurmd, and a running job is not harmed.
	job, before := c.Hold(""), root("pgrep -xP $PPID slurmd")
	if after := root("systemctl enable slurmd >&2; systemctl restart slurmd; sinfo >&2; pgrep -xP $PPID slurmd"); after == before || strings.Contains(after, "\n") {
		t.Fatalf("slurmd was %s, and after a restart is %q", before, after)
	}
	c.Release(job)
	equal(t, "slurmd after a stop", root("systemctl stop slurmd; systemctl is-active slurmd || pgrep -x slurmd || true"), "inactive")
	root("systemctl start slurmd")
	equal(t, "a job after a start", c.Sh("srun hostname"), "compute-1")

	equal(t, "sshd after a restart", root("systemctl restart sshd; systemctl is-active ssh"), "active")

	// A reboot keeps the instance, its disk and /home, and nothing else.
	instance := c.Nodes()[0].InstanceID
	root("touch /run/old /var/tmp/kept /home/kept; mount -t tmpfs none /mnt; touch /mnt/old; setsid sleep 601 >/dev/null 2>&1 &")
	c.Sh("sudo scontrol reboot compute-1")
	untilRoot("[ ! -e /run/old ] && systemctl is-system-running", "running")
	equal(t, "what is left", root("ls -A /mnt; pgrep -f 'sleep 60[1]' || ls /home/kept /var/tmp/{kept,stopped} | xargs; systemctl is-active demo"),
		"/home/kept /var/tmp/kept /var/tmp/stopped\nactive")
	equal(t, "the launch's mounts", root("for m in /home /tmp /var/tmp; do findmnt -no TARGET $m; done | xargs"), "/home /tmp /var/tmp")
	untilRoot("ls /run/slurm/sack.socket", "/run/slurm/sack.socket")
	equal(t, "the mounts of fstab", root("findmnt -no TARGET /srv"), "/srv")
	equal(t, "a job after the reboot", c.Sh("srun hostname"), "compute-1")
	equal(t, "the instance", c.Nodes()[0].InstanceID, instance)

	// The instance ends with the agent, with its status and its output.
	c.Try("", "exec", c.Name, "--node", "compute-1", "--user", "root", "--", "bash", "-c", `echo "last words" >/proc/$PPID/fd/2; kill -KILL $PPID`)
	c.UntilRunning()
	contains(t, c.Run("nodes", c.Name, "--all"), "status 137")
	contains(t, c.Run("nodes", c.Name, "--all", "--json"), "last words")
}

// sitesImage returns the stock image as a site might have built it: with no
// ec2-user, PMIx or sudo, with Slurm in /opt, and with a slurm.conf of its own
// in a folder other than /etc/slurm.
func sitesImage(m *rig.Muster) v1.Image {
	paths, err := config.Locate()
	m.Check(err)
	store, err := image.Open(paths.Cache)
	m.Check(err)
	stock, err := store.Get(image.DefaultName)
	m.Check(err)
	trees, _, err := store.Rootfs(stock.ID)
	m.Check(err)
	read := func(file string) string {
		var data []byte
		for _, tree := range trees { // the highest that has the file
			if data, err = os.ReadFile(filepath.Join(tree, file)); err == nil {
				break
			}
		}
		m.Check(err)
		return string(data)
	}
	bottom := trees[len(trees)-1]
	libraries, _ := filepath.Glob(filepath.Join(bottom, "usr/lib/*/slurm-wlm")) // the pattern is sound
	plugins := strings.TrimPrefix(libraries[0], bottom+"/")

	files := map[string]string{
		"usr/sbin/.wh.slurmd": "", "opt/slurm/sbin/slurmd": read("usr/sbin/slurmd-wlm"),
		"usr/bin/.wh.srun": "", "opt/slurm/bin/srun": read("usr/bin/srun"),
		"usr/bin/.wh.sudo": "", plugins + "/.wh.mpi_pmix.so": "", plugins + "/.wh.mpi_pmix_v5.so": "",
		plugins + "/libslurmfull.so": strings.ReplaceAll(read(plugins+"/libslurmfull.so"), "/etc/slurm/slurm.conf", "/opt/s/etc/slurm.conf"),
		"opt/s/etc/slurm.conf":       "ClusterName=elsewhere\nSlurmctldHost=localhost\n",
		"etc/passwd":                 strings.ReplaceAll(read("etc/passwd"), "ec2-user", "site"),
		"etc/group":                  strings.NewReplacer("ec2-user", "site", "wheel", "other").Replace(read("etc/group")),
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		m.Check(archive.WriteHeader(&tar.Header{Name: file, Mode: 0o755, Size: int64(len(files[file]))}))
		_, err := io.WriteString(archive, files[file])
		m.Check(err)
	}
	m.Check(archive.Close())

	digest, err := v1.NewHash(stock.Digest)
	m.Check(err)
	img, err := layout.Path(filepath.Join(paths.Cache, "images", "oci")).Image(digest)
	m.Check(err)
	img, err = mutate.AppendLayers(img, static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer))
	m.Check(err)
	img, err = mutate.Config(img, v1.Config{Env: []string{"PATH=/opt/slurm/bin:/usr/bin:/bin", "MOTTO=it's $(true)"}})
	m.Check(err)
	return img
}

func TestImportedImage(t *testing.T) {
	t.Parallel()
	imported := "test-" + strings.ToLower(rand.Text())
	// This installation's clean-up comes after that of the one whose node uses the image.
	cli := rig.New(t, "")
	t.Cleanup(func() { cli.Try("", "image", "rm", imported) })
	m := rig.Start(t, "")

	// The registry lacks the stock layers, which are large and which the cache has.
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/site/node:1")
	m.Check(err)
	img := sitesImage(m)
	layers, err := img.Layers()
	m.Check(err)
	settings, err := img.RawConfigFile()
	m.Check(err)
	m.Check(remote.WriteLayer(tag.Repository, layers[len(layers)-1]))
	m.Check(remote.WriteLayer(tag.Repository, static.NewLayer(settings, types.OCIConfigJSON)))
	m.Check(remote.Put(tag, img))

	importing := func(args ...string) rig.Result {
		return m.TryProgram("", "env", append([]string{"DOCKER_CONFIG=" + m.Home, rig.Binary(), "image", "import"}, args...)...)
	}
	fails(t, importing(tag.Repository.String()+":2", "--name", imported), "does not have it", "check the name and the tag")
	result := importing(tag.String(), "--name", imported)
	equal(t, "the import's status, after "+result.Stderr, result.Code, 0)
	contains(t, result.Stderr, "no PMIx plugin", "no sudo", `"site" has uid 1000`, "/opt/s/etc/slurm.conf")
	var listed []image.Image
	m.Check(json.Unmarshal([]byte(m.Run("image", "list", "--json")), &listed))
	if !slices.ContainsFunc(listed, func(i image.Image) bool { return i.ID == result.Stdout && i.Name == imported }) {
		t.Fatalf("%s is not among %v", result.Stdout, listed)
	}

	c := clusterOnImage(m, "imported", result.Stdout)
	c.Sh(`sbatch -o job.out --wrap 'srun --mpi=none id -un; readlink -f "$(command -v srun)"'`)
	c.UntilSh("cat job.out", "ec2-user\n/opt/slurm/bin/srun")
	equal(t, "a session", c.Run("exec", c.Name, "--node", "compute-1", "--", "bash", "-c", `echo "$MOTTO"; id -Gn`), "it's $(true)\nec2-user wheel")
	fails(t, m.Try("", "image", "rm", imported), "in use")
}

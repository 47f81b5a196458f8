package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

// The user's machine is a sandbox, and the tests' own network is its outside world.
const rootlessMachine, rootlessOutside = "203.0.113.205", "203.0.113.206"

// lendImage is a script that gives the user the cached stock image, whose layers
// are $4 on, and so saves minutes. Their subordinate ids are the ones that own it.
const lendImage = `cache="$1/ann/.cache/muster/images"
mkdir -p "$cache/layers" "$1/ann/.local/state/muster"
(cd "$2"; flock --shared catalog.lock sh -c 'find oci users -type f -size -64k | xargs cp --parents -t "$0"' "$cache")
chown -R 2001:2001 "$1/ann"; chmod 750 "$1/ann"
(shift 3; for layer; do lent="$cache/layers/$(basename "$layer")"; mkdir "$lent"; mount --bind -o ro "$layer" "$lent"; done)`

// ordinaryUser exists only in a sandbox.
type ordinaryUser struct {
	sandbox
	dir string
}

func newOrdinaryUser(t *testing.T) ordinaryUser {
	dir, m := openTempDir(t), rig.New(t, "")
	paths, err := config.Locate()
	m.Check(err)
	images, err := image.Open(paths.Cache)
	m.Check(err)
	layers, _, err := images.Rootfs(image.DefaultID)
	m.Check(err)
	u := ordinaryUser{newSandbox(t, m, syscall.CLONE_NEWNET, ownEtc+"\n"+lendImage+`
		echo "ann:x:2001:2001::$1/ann:/bin/sh" >>/etc/passwd; : >/etc/subuid; : >/etc/subgid
		mknod -m 666 /run/tun c 10 200; mount --bind /run/tun /dev/net/tun
		install -m 755 "$3" "$1/muster"`, append([]string{dir, filepath.Join(paths.Cache, "images"), rig.Binary()}, layers...)...), dir}
	t.Cleanup(func() { u.muster("down", "--purge") })

	m.TryProgram("", "sh", "-ec", "ip link add outside type veth peer eth0 netns "+u.pid+"; ip address add "+rootlessOutside+"/30 dev outside; ip link set outside up")
	u.run(t, "sh", "-ec", "ip address add "+rootlessMachine+"/30 dev eth0; ip link set eth0 up; ip link set lo up")
	return u
}

func (u ordinaryUser) muster(args ...string) rig.Result {
	return u.try(append([]string{"setpriv", "--reuid=2001", "--regid=2001", "--clear-groups", "--inh-caps=-all", "--reset-env", u.dir + "/muster"}, args...)...)
}

func (u ordinaryUser) must(t *testing.T, args ...string) string {
	t.Helper()
	result := u.muster(args...)
	if result.Code != 0 {
		log, _ := os.ReadFile(u.dir + "/ann/.local/state/muster/server.log")
		t.Fatalf("muster %q exited with %d:\n%s\n%s\n%s", args, result.Code, result.Stdout, result.Stderr, log)
	}
	return result.Stdout
}

func TestRootless(t *testing.T) {
	t.Parallel()
	u := newOrdinaryUser(t)
	state := u.dir + "/ann/.local/state/muster"
	fails(t, u.muster("doctor"), "/etc/subuid has no range", "usermod --add-subuids")
	fails(t, u.muster("demo"), "usermod --add-subuids")
	for _, file := range []string{"/etc/subuid", "/etc/subgid"} {
		u.write(file, fmt.Sprintf("ann:%d:65536\n", idmap.HostBase), 0o644)
	}
	contains(t, u.must(t, "doctor"), "rootless, which gives up", "are not capped", "slirp4netns version")

	u.write(state+"/muster.yaml", "host: {home: /srv}", 0o644)
	fails(t, u.muster("up"), "host.home needs root")
	u.write(state+"/muster.yaml", `host: {ssh: [{cluster: demo, listen: "0.0.0.0:22022"}]}`, 0o644)
	demo := u.must(t, "demo", "--egress", "nat")
	equal(t, "the ranks that answered in\n"+demo, strings.Count(demo, "Hello from rank"), 8)
	contains(t, u.must(t, "status"), "runs rootless", "SSH is published")
	equal(t, "sudo", u.must(t, "exec", "demo", "--", "sudo", "id", "-u"), "0")

	listener, err := net.Listen("tcp", rootlessOutside+":0")
	u.m.Check(err)
	defer listener.Close()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "hello, ", r.RemoteAddr) }))
	}()
	fetch := []string{"exec", "demo", "--", "curl", "--silent", "--show-error", "http://" + listener.Addr().String()}
	contains(t, u.must(t, fetch...), "hello, "+rootlessMachine)
	// The published port answers the outside, but to a node it is one of the host's services.
	greeting := "exec 3<>/dev/tcp/" + rootlessMachine + "/22022 && head -c 7 <&3"
	rig.UntilEqual(t, "the published port's greeting", "SSH-2.0", func() string { return u.m.TryProgram("", "bash", "-c", greeting).Stdout })
	fails(t, u.muster("exec", "demo", "--", "bash", "-c", greeting), "Connection refused")

	// A new server, in a namespace of its own, adopts the instances and closes their way out.
	u.must(t, "exec", "demo", "--", "touch", "/tmp/same-instance")
	pid, err := statedir.Dir(state).ServerPID()
	u.m.Check(err)
	if pid == 0 {
		t.Fatal("no server runs")
	}
	u.m.Check(syscall.Kill(pid, syscall.SIGKILL))
	rig.Until(t, "a new server", func() string {
		if result := u.muster("up", "--egress", "none"); result.Code != 0 {
			return result.Stderr
		}
		return ""
	})
	u.must(t, "exec", "demo", "--", "test", "-e", "/tmp/same-instance")
	fails(t, u.muster(fetch...), "Failed to connect")

	u.write(u.dir+"/script.sh", "#!/bin/sh\nrm -r /usr/share/nano\nmkdir /usr/share/nano\ninstall -o ec2-user /dev/null /opt/made\n", 0o755)
	u.must(t, "image", "build", "--name", "own", "--script", u.dir+"/script.sh")
	u.write(u.dir+"/script.sh", "#!/bin/sh -e\ntest \"$(ls /usr/share/nano; stat -c %U /opt/made)\" = ec2-user\n", 0o755)
	u.must(t, "image", "build", "--name", "checked", "--from", "own", "--script", u.dir+"/script.sh")

	u.must(t, "backup", u.dir+"/ann/backup.zip")
	u.must(t, "down")
	u.must(t, "restore", "--replace", u.dir+"/ann/backup.zip")
	u.must(t, "up", "--egress", "none")
	equal(t, "the restored queue", u.must(t, "exec", "demo", "--", "sinfo", "-ho", "%P"), "batch*")

	u.must(t, "down", "--purge")
	equal(t, "the files left of the state", u.run(t, "find", state, "!", "-type", "d", "-printf", "%f\n"), "muster.yaml\nmuster.yaml") // a restore set one aside
	equal(t, "the installation's processes", len((&rig.Muster{Home: state}).Processes()), 0)
}

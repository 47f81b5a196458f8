package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/test/rig"
)

// bareSlurm is Slurm's daemons under runc on the stock image, with nothing of
// Muster's. It is as cheap as containers get: they share one network, each with
// a port of its own, have no limits and no seccomp filter, and their overlays
// and files are ready before any clock starts.
type bareSlurm struct {
	*bench
	dir, layers string
	nodes       int
	started     []string
}

const (
	bareControllerPort = 16817
	bareFirstNodePort  = 17001
)

func (b *bench) openImages() *image.Store {
	paths, err := config.Locate()
	b.check(err)
	images, err := image.Open(paths.Cache)
	b.check(err)
	return images
}

func (b *bench) prepareBareSlurm(nodes int) *bareSlurm {
	layers, _, err := b.openImages().Rootfs(image.DefaultID)
	b.check(err)
	dir, err := os.MkdirTemp("", "muster-bare-")
	b.check(errors.Join(err, os.Chmod(dir, 0o755)))
	s := &bareSlurm{bench: b, dir: dir, layers: strings.Join(layers, ":"), nodes: nodes}
	b.Cleanup(s.remove)

	key := make([]byte, 1024)
	_, _ = rand.Read(key) // it never fails
	s.prepare("controller", key, "slurmctld", "-D")
	for i := 1; i <= nodes; i++ {
		s.prepare(fmt.Sprint("node", i), key, "slurmd", "-D", "-N", fmt.Sprint("node", i))
	}
	return s
}

func (s *bareSlurm) slurmConf() string {
	text := fmt.Sprintf(`ClusterName=bare
SlurmctldHost=controller(127.0.0.1)
SlurmctldPort=%d
SlurmUser=root
AuthType=auth/slurm
CredType=cred/slurm
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=pmix
SlurmdParameters=config_overrides
`, bareControllerPort)
	for i := 1; i <= max(s.nodes, 1); i++ {
		text += fmt.Sprintf("NodeName=node%d NodeAddr=127.0.0.1 Port=%d CPUs=2\n", i, bareFirstNodePort+i)
	}
	return text + "PartitionName=all Nodes=ALL Default=YES\n"
}

func (s *bareSlurm) prepare(name string, key []byte, args ...string) {
	bundle := filepath.Join(s.dir, name)
	own := func(path string, err error) {
		s.check(errors.Join(err, os.Chown(path, idmap.HostBase, idmap.HostBase)))
	}
	for _, folder := range []string{"", "upper", "work", "rootfs"} {
		own(filepath.Join(bundle, folder), os.Mkdir(filepath.Join(bundle, folder), 0o755))
	}
	s.check(unix.Mount("overlay", bundle+"/rootfs", "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", s.layers, bundle)))
	for _, folder := range []string{"/run/slurmctld", "/run/slurm", "/var/spool/slurmctld"} {
		own(bundle+"/rootfs"+folder, os.MkdirAll(bundle+"/rootfs"+folder, 0o755))
	}
	for path, content := range map[string]string{
		"slurm/slurm.conf": s.slurmConf(), "slurm/cgroup.conf": "CgroupPlugin=disabled\n", "slurm/slurm.key": string(key),
		"hosts": "127.0.0.1 localhost " + name + "\n",
	} {
		own(bundle+"/rootfs/etc/"+path, os.WriteFile(bundle+"/rootfs/etc/"+path, []byte(content), 0o600))
	}

	ids := []specs.LinuxIDMapping{{HostID: idmap.HostBase, Size: idmap.Size}}
	rights := []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_KILL", "CAP_SETGID", "CAP_SETUID"}
	spec, err := json.Marshal(specs.Spec{
		Version: "1.0.2", Hostname: name, Root: &specs.Root{Path: "rootfs"},
		Process: &specs.Process{
			Args: args, Cwd: "/", Env: []string{"PATH=/usr/sbin:/usr/bin"},
			Capabilities: &specs.LinuxCapabilities{Bounding: rights, Effective: rights, Permitted: rights},
		},
		Mounts: []specs.Mount{
			{Type: "proc", Source: "proc", Destination: "/proc"},
			{Type: "tmpfs", Source: "tmpfs", Destination: "/dev", Options: []string{"mode=755"}},
			{Type: "bind", Source: "/sys", Destination: "/sys", Options: []string{"rbind"}},
		},
		Linux: &specs.Linux{
			UIDMappings: ids, GIDMappings: ids, CgroupsPath: "/" + filepath.Base(s.dir) + "-" + name,
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.UserNamespace}, {Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
			},
		},
	})
	s.check(errors.Join(err, os.WriteFile(bundle+"/config.json", spec, 0o644)))
}

func (s *bareSlurm) runc(args ...string) *exec.Cmd {
	return exec.Command("runc", append([]string{"--root", s.dir + "/state"}, args...)...)
}

func (s *bareSlurm) start(names ...string) {
	s.started = append(s.started, names...)
	var starts errgroup.Group
	starts.SetLimit(4)
	for _, name := range names {
		starts.Go(func() error {
			output, err := os.Create(filepath.Join(s.dir, name, "output"))
			if err != nil {
				return err
			}
			defer func() { _ = output.Close() }()
			cmd := s.runc("run", "--detach", "--no-new-keyring", "--bundle", filepath.Join(s.dir, name), "--pid-file", filepath.Join(s.dir, name, "pid"), name)
			cmd.Stdout, cmd.Stderr = output, output
			if err := cmd.Run(); err != nil {
				words, _ := os.ReadFile(output.Name()) // the status is told whatever was read
				return fmt.Errorf("runc run %s: %w: %s", name, err, words)
			}
			return nil
		})
	}
	s.check(starts.Wait())
}

// sinfo enters the controller's file system, which costs less than `runc exec`.
func (s *bareSlurm) sinfo(args ...string) string {
	pid, err := os.ReadFile(s.dir + "/controller/pid")
	s.check(err)
	cmd := exec.Command("/usr/bin/sinfo", args...)
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{
		Chroot: fmt.Sprintf("/proc/%s/root", pid), Credential: &syscall.Credential{Uid: idmap.HostBase, Gid: idmap.HostBase},
	}
	out, _ := cmd.CombinedOutput() // a failure is an answer that the caller does not want
	return strings.TrimSpace(string(out))
}

func (s *bareSlurm) poll(what string, interval time.Duration, done func() bool) {
	for deadline := time.Now().Add(rig.Patience); !done(); time.Sleep(interval) {
		if time.Now().After(deadline) {
			words, _ := os.ReadFile(filepath.Join(s.dir, s.started[len(s.started)-1], "output"))
			s.Fatalf("waited for %s; sinfo says %q, and the last daemon:\n%s", what, s.sinfo(), words)
		}
	}
}

// startController returns the seconds until sinfo answers.
func (s *bareSlurm) startController() float64 {
	began := time.Now()
	s.start("controller")
	s.poll("slurmctld's port", 2*time.Millisecond, func() bool { // sinfo would sleep for seconds between its tries
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", bareControllerPort))
		return err == nil && conn.Close() == nil
	})
	s.poll("sinfo", 2*time.Millisecond, func() bool { return s.sinfo("-h", "-o", "%R") == "all" })
	return time.Since(began).Seconds()
}

// startNodes returns the seconds until Slurm has heard from them all.
func (s *bareSlurm) startNodes() float64 {
	var names []string
	for i := 1; i <= s.nodes; i++ {
		names = append(names, fmt.Sprint("node", i))
	}
	began := time.Now()
	s.start(names...)
	s.poll("the nodes", 20*time.Millisecond, func() bool { return s.sinfo("-h", "-o", "%t %D") == fmt.Sprint("idle ", s.nodes) })
	return time.Since(began).Seconds()
}

// remove may be repeated.
func (s *bareSlurm) remove() {
	var removals errgroup.Group
	for _, name := range s.started {
		removals.Go(s.runc("delete", "--force", name).Run)
	}
	s.started = nil
	errs := []error{removals.Wait()}
	mounts, _ := filepath.Glob(s.dir + "/*/rootfs") // the pattern is sound
	for _, mount := range mounts {
		errs = append(errs, unix.Unmount(mount, unix.MNT_DETACH))
	}
	s.check(errors.Join(append(errs, os.RemoveAll(s.dir))...))
}

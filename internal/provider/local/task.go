package local

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

const (
	nobody = 65534
	// maxPerTask is the limit on processes and threads, and on open files.
	maxPerTask = 1024
)

// RunTask implements provider.Provider.
func (p *Provider) RunTask(ctx context.Context, task provider.Task) (provider.Exit, error) {
	if len(task.Command) == 0 || task.MemoryMiB <= 0 {
		return provider.Exit{}, errors.New("a task needs a command and a limit on its memory")
	}
	rootfs, err := p.findImage(ctx, task.Image)
	if err != nil {
		return provider.Exit{}, err
	}
	var running *supervisor.RunningTask
	err = p.withSupervisor(ctx, func(session *supervisor.Session) error {
		request, err := p.taskRequest(task, rootfs, session.Info)
		if err == nil {
			running, err = session.StartTask(ctx, request)
		}
		return err
	})
	if err != nil {
		return provider.Exit{}, fmt.Errorf("start a task: %w", err)
	}
	p.listener.add(running.API)

	// Once the provider is closed, the task has nobody left to talk to.
	ctx, cancel := p.untilClosed(ctx)
	defer cancel()
	ended, err := running.Wait(ctx)
	if err != nil {
		return provider.Exit{}, fmt.Errorf("run a task: %w", err)
	}
	return provider.Exit{Code: ended.Code, Output: ended.Output}, nil
}

func (p *Provider) taskRequest(task provider.Task, rootfs Rootfs, host supervisor.Info) (supervisor.Task, error) {
	id := "task-" + ids.Hex(16)
	launch := supervisor.Launch{
		Instance: supervisor.Instance{ID: id},
		Cgroup:   "/" + p.dir.Label() + "/" + id,
		Owner:    idmap.HostBase,
		Layers:   rootfs.Layers,
		LockFile: rootfs.LockFile,
		Files: []supervisor.File{
			{Path: "/etc/hosts", Mode: 0o644, Data: []byte("127.0.0.1\tlocalhost task\n")},
			{Path: "/etc/resolv.conf", Mode: 0o644},
		},
		Binds: []supervisor.Bind{{Name: "binary", HostFile: p.dir.Binary()}},
	}
	for name, data := range task.Files {
		if err := checkID("file name", name); err != nil {
			return supervisor.Task{}, err
		}
		launch.Files = append(launch.Files, supervisor.File{Path: path.Join(provider.TaskDir, name), Mode: 0o644, Data: data})
	}
	config := taskSpec(task, id, launch.Cgroup, host)
	config.Mounts = append(config.Mounts, bindMount("binary", nodepath.Binary))
	var err error
	launch.Config, err = encodeSpec(config)
	return supervisor.Task{Launch: launch, API: netip.AddrPortFrom(supervisor.Gateway(host.Range), apiPort)}, err
}

// taskSpec is an instance's specification with the privileges taken out.
func taskSpec(task provider.Task, id, cgroup string, host supervisor.Info) *specs.Spec {
	config := containerSpec(provider.Spec{Hostname: "task"}, provider.Resources{MemoryMiB: task.MemoryMiB}, cgroup, host)
	config.Root.Readonly = true
	config.Process = &specs.Process{
		Args: task.Command, Env: task.Env, Cwd: provider.TaskDir,
		User: specs.User{UID: nobody, GID: nobody}, Capabilities: &specs.LinuxCapabilities{}, NoNewPrivileges: true,
		Rlimits: []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: maxPerTask, Hard: maxPerTask}, {Type: "RLIMIT_CORE"}},
	}
	config.Mounts = slices.DeleteFunc(config.Mounts, func(m specs.Mount) bool {
		return !slices.Contains([]string{"/proc", "/dev", "/dev/shm"}, m.Destination)
	})
	config.Mounts = append(config.Mounts, specs.Mount{
		Type: "tmpfs", Source: "tmpfs", Destination: "/tmp", Options: []string{"nosuid", "nodev", "mode=1777", fmt.Sprintf("size=%dm", task.MemoryMiB)},
	})

	linux := config.Linux
	linux.Resources.Pids.Limit, linux.Sysctl = new(int64(maxPerTask)), nil
	for i, namespace := range linux.Namespaces {
		if namespace.Type == specs.NetworkNamespace {
			linux.Namespaces[i].Path = supervisor.TaskNetworkPath(id)
		}
	}
	return config
}

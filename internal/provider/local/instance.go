package local

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// Launch implements provider.Provider. If ctx ends first, the launch may still
// complete; List then shows it.
func (p *Provider) Launch(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	if err := checkSpec(spec); err != nil {
		return provider.Instance{}, err
	}
	var instance supervisor.Instance
	err := p.withSupervisor(ctx, func(session *supervisor.Session) (err error) {
		// A repeat succeeds even if its host name or image has since gone.
		var found bool
		instance, found, err = session.Find(ctx, spec.ID)
		if err == nil && !found {
			instance, err = p.launch(ctx, session, spec)
		}
		return err
	})
	if err != nil {
		return provider.Instance{}, fmt.Errorf("launch %s: %w", spec.ID, err)
	}
	return describe(instance), nil
}

func (p *Provider) launch(ctx context.Context, session *supervisor.Session, spec provider.Spec) (supervisor.Instance, error) {
	reserved, err := p.reserve(ctx, session, spec)
	if err != nil {
		return supervisor.Instance{}, err
	}
	defer p.release(reserved)
	rootfs, err := p.findImage(ctx, spec.Image)
	if err != nil {
		return supervisor.Instance{}, err
	}
	request, err := p.launchRequest(spec, *reserved, rootfs, session.Info)
	if err != nil {
		return supervisor.Instance{}, err
	}
	return session.Launch(ctx, request)
}

// launchRequest describes an instance's container in full: its files, its mounts and runc's configuration.
func (p *Provider) launchRequest(
	spec provider.Spec, instance supervisor.Instance, rootfs Rootfs, host supervisor.Info,
) (supervisor.Launch, error) {
	hosts := fmt.Appendf(nil, "127.0.0.1\tlocalhost\n%s\t%s\n", instance.Address, spec.Hostname)
	launch := supervisor.Launch{
		Instance: instance,
		Cgroup:   "/" + p.dir.Label() + "/instance-" + spec.ID,
		Owner:    idmap.HostBase,
		Layers:   rootfs.Layers,
		LockFile: rootfs.LockFile,
		Limits:   spec.Limits,
		Files: []supervisor.File{
			{Path: nodepath.BootFile, Mode: 0o600, Data: spec.BootFile},
			{Path: nodepath.Storage, Mode: fs.ModeDir | 0o700},
			{Path: "/etc/hostname", Mode: 0o644, Data: []byte(spec.Hostname + "\n")},
			{Path: "/etc/hosts", Mode: 0o644, Data: hosts},
			{Path: "/etc/resolv.conf", Mode: 0o644, Data: fmt.Appendf(nil, "nameserver %s\n", supervisor.Gateway(host.Range))},
		},
	}
	if !p.options.Overcommit {
		launch.Capacity = p.capacity
	}
	caps := p.capsOf(spec)
	b := bundle{&launch, containerSpec(spec, caps, launch.Cgroup, host)}
	b.addSize(spec.Size, caps, host.Sized())
	if spec.Role != link.Controller {
		if err := b.allowContainers(); err != nil {
			return supervisor.Launch{}, err
		}
	}
	if instance.Home != "" {
		useHostIDs(b.config)
		launch.Files = append(launch.Files, supervisor.File{Path: nodepath.OwnHomes, Mode: fs.ModeDir | 0o755})
	}
	for _, mount := range spec.Mounts {
		b.attach(mount, host.Sized())
	}
	b.bind(supervisor.Bind{HostFile: p.dir.Binary()}, nodepath.Binary)
	if err := b.addGPUs(p.options.GPUs); err != nil {
		return supervisor.Launch{}, err
	}
	var err error
	launch.Config, err = encodeSpec(b.config)
	return launch, err
}

// reserve chooses an instance's address, GPUs and CPUs. Until the supervisor lists the instance,
// only the reservation keeps the address from other host names and the rest from other launches.
func (p *Provider) reserve(ctx context.Context, session *supervisor.Session, spec provider.Spec) (*supervisor.Instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	network, ok := p.plan.Networks[spec.ClusterID]
	if !ok {
		return nil, fmt.Errorf("network %q does not exist", spec.ClusterID)
	}
	offset, ok := network.Hosts[spec.Hostname]
	if !ok {
		return nil, fmt.Errorf("host name %q is not one of network %s's", spec.Hostname, spec.ClusterID)
	}
	reserved := &supervisor.Instance{
		ID: spec.ID, Network: spec.ClusterID, Hostname: spec.Hostname, Address: addressAt(p.plan.Range, offset), Home: p.options.Home,
	}
	if err := p.chooseHardware(ctx, session, spec, reserved); err != nil {
		return nil, err
	}
	p.launching[reserved] = true
	return reserved, nil
}

// chooseHardware picks the GPUs first, as the CPUs should be near them. The caller holds p.mu.
func (p *Provider) chooseHardware(ctx context.Context, session *supervisor.Session, spec provider.Spec, reserved *supervisor.Instance) error {
	wantsGPUs := spec.Placement.GPUs > 0 && len(p.options.GPUs) > 0
	wantsCPUs := spec.Size.Cores > 0 && session.Info.Sized().Cpusets
	if !wantsGPUs && !wantsCPUs {
		return nil
	}
	others, err := p.allInstances(ctx, session)
	if err != nil {
		return err
	}
	if wantsGPUs {
		reserved.GPUs, err = chooseGPUs(p.options.GPUs, spec, others)
		if err != nil {
			return err
		}
	}
	if wantsCPUs {
		reserved.Cores = spec.Size.Cores
		reserved.CPUs, err = p.chooseCPUs(spec, reserved.GPUs, others)
	}
	return err
}

func (p *Provider) release(reserved *supervisor.Instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.launching, reserved)
}

// allInstances includes the launches that the supervisor may not list yet. The caller holds p.mu.
func (p *Provider) allInstances(ctx context.Context, session *supervisor.Session) ([]supervisor.Instance, error) {
	instances, err := session.List(ctx, supervisor.Filter{})
	for launching := range p.launching {
		if !slices.ContainsFunc(instances, func(listed supervisor.Instance) bool { return listed.ID == launching.ID }) {
			instances = append(instances, *launching)
		}
	}
	return instances, err
}

// findImage returns absolute paths, since the supervisor has its own working directory.
func (p *Provider) findImage(ctx context.Context, id string) (Rootfs, error) {
	found, err := p.options.Rootfs(ctx, id)
	if err != nil {
		return Rootfs{}, err
	}
	if len(found.Layers) == 0 {
		return Rootfs{}, fmt.Errorf("image %s has no layers", id)
	}
	rootfs := Rootfs{Layers: make([]string, len(found.Layers))}
	for i, layer := range found.Layers {
		if rootfs.Layers[i], err = filepath.Abs(layer); err != nil {
			return Rootfs{}, err
		}
	}
	if found.LockFile != "" {
		rootfs.LockFile, err = filepath.Abs(found.LockFile)
	}
	return rootfs, err
}

// List implements provider.Provider. It shows launches and terminations in progress too.
func (p *Provider) List(ctx context.Context, clusterID string) ([]provider.Instance, error) {
	return p.list(ctx, supervisor.Filter{Network: clusterID})
}

// Get implements provider.Provider.
func (p *Provider) Get(ctx context.Context, id string) (provider.Instance, error) {
	if err := checkID("instance id", id); err != nil {
		return provider.Instance{}, err
	}
	found, err := p.list(ctx, supervisor.Filter{ID: id})
	if err != nil {
		return provider.Instance{}, err
	}
	if len(found) == 0 {
		return provider.Instance{}, provider.ErrNotFound
	}
	return found[0], nil
}

func (p *Provider) list(ctx context.Context, filter supervisor.Filter) ([]provider.Instance, error) {
	var found []supervisor.Instance
	err := p.withSupervisor(ctx, func(session *supervisor.Session) (err error) {
		found, err = session.List(ctx, filter)
		return err
	})
	if err != nil {
		return nil, err
	}
	list := make([]provider.Instance, len(found))
	for i, instance := range found {
		list[i] = describe(instance)
	}
	return list, nil
}

// DeleteVolume implements provider.Provider. It fails while an instance has the volume.
func (p *Provider) DeleteVolume(ctx context.Context, name string) error {
	if err := checkID("volume name", name); err != nil {
		return err
	}
	return p.withSupervisor(ctx, func(session *supervisor.Session) error { return session.DeleteVolume(ctx, name) })
}

func describe(status supervisor.Instance) provider.Instance {
	instance := provider.Instance{ID: status.ID, ClusterID: status.Network, Hostname: status.Hostname, Address: status.Address}
	if status.Exited {
		instance.Exit = &provider.Exit{Code: status.Code, Output: status.Output}
	}
	return instance
}

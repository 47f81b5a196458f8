package supervisor

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"net/netip"

	"github.com/muster-hpc/muster/internal/provider"
)

// version changes only when an old supervisor would misread a new server. Adding a
// field that is safe to ignore needs no change.
const version = 4

// endOfHint follows the id of a network in which something has changed. An empty id, which
// is all that the supervisor of commit 06faee1 sends, stands for every network.
const endOfHint = 0

// request is what the server sends first on each connection, in JSON, with one operation set.
// The supervisor sends one response. After that of an Attach, the connection carries the API's
// listening socket, and then hints. After that of a Task it carries the task's own listening
// socket, and a second response when the task has ended.
type request struct {
	Version      int       `json:"version"`
	Attach       *Attach   `json:"attach,omitempty"`
	Configure    *Topology `json:"configure,omitempty"`
	Forward      *Forward  `json:"forward,omitempty"`
	Launch       *Launch   `json:"launch,omitempty"`
	Task         *Task     `json:"task,omitempty"`
	List         bool      `json:"list,omitempty"`
	Filter       Filter    `json:"filter,omitzero"`
	Find         string    `json:"find,omitempty"`
	Terminate    string    `json:"terminate,omitempty"`
	DeleteVolume string    `json:"deleteVolume,omitempty"`
}

type response struct {
	Error      string     `json:"error,omitempty"`
	NoCapacity bool       `json:"noCapacity,omitempty"`
	Info       Info       `json:"info,omitzero"`
	Instances  []Instance `json:"instances,omitempty"`
}

// Filter narrows a listing. The zero value matches every instance.
type Filter struct {
	ID      string `json:"id,omitempty"`
	Network string `json:"network,omitempty"`
	// Measured asks for each instance's Disks.
	Measured bool `json:"measured,omitempty"`
}

func (f Filter) matches(instance Instance) bool {
	return (f.ID == "" || f.ID == instance.ID) && (f.Network == "" || f.Network == instance.Network)
}

// Attach opens a server's session.
type Attach struct {
	// Ranges are the /16s to try in order, if the supervisor has none yet.
	Ranges []netip.Prefix `json:"ranges"`
	// Port is where the API listens on the gateway address.
	Port uint16 `json:"port"`
	// Ports replace those that the supervisor listens on.
	Ports []Port `json:"ports,omitempty"`
}

// Port is an address of the host's on which the supervisor listens.
type Port struct {
	// Name says what it is for. A port whose name changes loses its target.
	Name   string `json:"name"`
	Listen string `json:"listen"`
}

// Forward gives a Port its target.
type Forward struct {
	Listen string          `json:"listen"`
	Target provider.Target `json:"target"`
}

// Info is what a supervisor has and can grant. It is fixed for the supervisor's life.
type Info struct {
	Range netip.Prefix `json:"range"`
	// Cgroups is true if instances' cgroups are v2 and delegated to them.
	Cgroups    bool `json:"cgroups"`
	LimitsSwap bool `json:"limitsSwap"`
	// OpenFiles and LockedBytes are the highest rlimits an instance can have.
	OpenFiles   uint64 `json:"openFiles"`
	LockedBytes uint64 `json:"lockedBytes"`
	// Relays is true if egress is through slirp4netns on RelayLink. That of commit 06faee1 has it on Uplink.
	Relays bool `json:"relays,omitempty"`
	// Sizes is nil for the supervisor of commit 06faee1, which can give none of it.
	Sizes *Sizes `json:"sizes,omitempty"`
}

// Sizes says how far the host lets an instance be a machine of its own size.
type Sizes struct {
	Cpusets bool `json:"cpusets,omitempty"`
	// CgroupsV1 is true if instances' cgroups are v1 and delegated to them.
	CgroupsV1 bool `json:"cgroupsV1,omitempty"`
	// Figures is true if FigurePath is served.
	Figures      bool   `json:"figures,omitempty"`
	WhyNoFigures string `json:"whyNoFigures,omitempty"`
	// Disks is true if Launch.Disks and Bind.Room can be given.
	Disks      bool   `json:"disks,omitempty"`
	WhyNoDisks string `json:"whyNoDisks,omitempty"`
}

// Sized returns Sizes, or the zero value.
func (i Info) Sized() Sizes { return *cmp.Or(i.Sizes, &Sizes{}) }

// Topology is the whole wanted state of the router.
type Topology struct {
	Networks []Network `json:"networks"`
	// Egress gives the router a way out and lets it forward DNS questions.
	Egress bool `json:"egress"`
	// Peers are the machines to which it has a route through the host.
	Peers []netip.Addr `json:"peers,omitempty"`
	// Routed says that there are peers, to a supervisor without Info.Relays.
	Routed bool `json:"routed,omitempty"`
	// Rules is an nft script that replaces the router's firewall.
	Rules string `json:"rules"`
}

func (t *Topology) network(id string) (Network, bool) {
	for _, network := range t.Networks {
		if network.ID == id {
			return network, true
		}
	}
	return Network{}, false
}

// Network is one bridge and the names on it.
type Network struct {
	ID     string                `json:"id"`
	Bridge string                `json:"bridge"`
	Subnet netip.Prefix          `json:"subnet"`
	Hosts  map[string]netip.Addr `json:"hosts"`
	// Rules is an nft script that adds the network to the router's firewall.
	Rules string `json:"rules"`
}

// Router is the bridge's own address.
func (n Network) Router() netip.Addr { return n.Subnet.Addr().Next() }

// Instance is what the supervisor reports of an instance.
type Instance struct {
	ID       string     `json:"id"`
	Network  string     `json:"network"`
	Hostname string     `json:"hostname"`
	Address  netip.Addr `json:"address"`
	Exited   bool       `json:"exited,omitempty"`
	Code     int        `json:"code,omitempty"`
	Output   string     `json:"output,omitempty"`
	// GPUs are names that no other instance may have.
	GPUs []string `json:"gpus,omitempty"`
	// Home is the host's directory of homes, if the instance has the ids that go with one.
	Home string `json:"home,omitempty"`
	// CPUs are the host's that it was given, for its Cores.
	CPUs  []int       `json:"cpus,omitempty"`
	Cores int         `json:"cores,omitempty"`
	Disks []DiskUsage `json:"disks,omitempty"`
}

// The names of an instance's own disks.
const (
	// RootDisk has what is written to the overlay, and the TemporaryFolders.
	RootDisk = "root"
	// ScratchDisk is open to all users.
	ScratchDisk = "scratch"
)

// TemporaryFolders are on a RootDisk under these paths, outside the overlay and open to all users.
var TemporaryFolders = []string{"/tmp", "/var/tmp"}

// DiskPath is where in the bundle the supervisor mounts a Disk.
func DiskPath(name string) string { return "disk-" + name }

// Disk is an empty file system that lasts as long as its instance.
type Disk struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
}

// DiskUsage is how full a Disk is, in bytes.
type DiskUsage struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	Used int64  `json:"used"`
	Free int64  `json:"free"`
	// IsCut is true if the disk is smaller than was asked for.
	IsCut bool `json:"isCut,omitempty"`
}

// RootfsPath is where in the bundle the supervisor mounts an instance's overlay.
const RootfsPath = "rootfs"

// Launch is all that the supervisor needs to start an instance.
type Launch struct {
	Instance Instance `json:"instance"`
	// Config is the bundle's config.json. It refers to RootfsPath and to each
	// Bind's Name by relative path.
	Config json.RawMessage `json:"config"`
	Cgroup string          `json:"cgroup"`
	// Owner is the host's user and group id for the instance's root.
	Owner    int      `json:"owner"`
	Layers   []string `json:"layers"`
	LockFile string   `json:"lockFile,omitempty"`
	Files    []File   `json:"files"`
	Binds    []Bind   `json:"binds"`
	// Without a RootDisk, the overlay writes straight to the host's file system.
	Disks []Disk `json:"disks,omitempty"`
	// MemoryBytes is the total in the instance's figures. With none, it has no figures.
	MemoryBytes int64 `json:"memoryBytes,omitempty"`
	// The launch is refused if the Limits of all instances would pass Capacity,
	// unless that is zero.
	Limits   provider.Resources `json:"limits"`
	Capacity provider.Resources `json:"capacity"`
}

// Task is a container that lasts no longer than the connection that asks for it.
// Its Config joins the network namespace at TaskNetworkPath, where the only
// thing to reach is a socket at API, which the server is given.
type Task struct {
	Launch Launch         `json:"launch"`
	API    netip.AddrPort `json:"api"`
}

// File is put on an instance's own disk before it starts. It may be a folder.
type File struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	Data []byte      `json:"data"`
}

// Bind puts one thing into the bundle: a volume, a pool, a directory of the
// operator's, a device, or a read-only file of the host's.
type Bind struct {
	Name     string           `json:"name"`
	Volume   string           `json:"volume,omitempty"`
	Pool     string           `json:"pool,omitempty"`
	HostDir  provider.HostDir `json:"hostDir,omitzero"`
	HostFile string           `json:"hostFile,omitempty"`
	Device   string           `json:"device,omitempty"`
	// Exclusive is true of a Volume that may be kept as an image. In any other, no file's name has a meaning.
	Exclusive bool `json:"exclusive,omitempty"`
	// Room is the free space that Volume keeps for itself, in bytes.
	Room int64 `json:"room,omitempty"`
	// Recursive brings the file systems mounted below HostDir too.
	Recursive bool `json:"recursive,omitempty"`
}

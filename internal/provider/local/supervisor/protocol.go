package supervisor

import (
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
}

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
	// Recursive brings the file systems mounted below HostDir too.
	Recursive bool `json:"recursive,omitempty"`
}

// Package nodepath names the places in an instance that a provider fills and the agent reads.
package nodepath

// Every provider puts these two files into every instance.
const (
	// Binary is Muster's own binary, read-only.
	Binary = "/opt/muster/bin/muster"
	// BootFile tells the agent what its instance is. Only the instance's root can read it.
	BootFile = "/opt/muster/boot.json"
)

// AgentCommand is the first process of an instance.
var AgentCommand = []string{Binary, "agent"}

// RelayArgument is the agent's argument in RelayCommand.
const RelayArgument = "relay"

// RelayCommand goes before another command, and runs that with a relay to the server on loopback.
var RelayCommand = []string{Binary, "agent", RelayArgument}

// SystemdMarker is the file that makes an image boot systemd. Its content does not matter.
const SystemdMarker = "/etc/muster/boot-systemd"

// Storage is in every instance, and only the instance's root can enter it.
// Shared file systems are attached below it, and a script's mount binds from there.
const (
	Storage = "/opt/muster/storage"
	// Pool is where the storage pool of the instance's region goes.
	Pool = Storage + "/pool"
	// HostDirs is where the operator's directories go, each under its id.
	HostDirs = Storage + "/host"
	// NoMounts exists in an instance that is denied its pool. It has the reason, as a failed mount is to give it.
	NoMounts = Storage + "/no-mounts"
)

// In an attached pool, each share is a folder of its name with these two entries.
const (
	ShareFiles = "files"
	ShareLabel = "label"
)

const (
	// Home is where instances have their users' homes.
	Home = "/home"
	// OwnHomes exists only where Home is a directory of the operator's.
	// It takes the homes that Muster would otherwise make there.
	OwnHomes = "/opt/muster/home"
	// Scratch is where a node has the instance store of its type.
	Scratch = "/scratch"
	// SlurmdSpool is in memory, so that a node whose disk is full still starts jobs.
	SlurmdSpool = "/var/spool/slurmd"
	// GPUs has a device file for each GPU that an instance was given, named 0, 1 and so on.
	GPUs = "/run/slurm/gpu"
)

package idmap

// Range maps Size ids, from Inside in a node and from Outside on the host.
type Range struct{ Inside, Outside, Size uint32 }

const (
	// FirstOrdinary is where Linux distributions end their system accounts.
	FirstOrdinary = 1000
	// FirstReserved begins more ids of the system's: slurm, nobody, and systemd's own.
	FirstReserved = 61000
	// LastReserved ends them.
	LastReserved = 65535
	// UsersGroup is the one system group that is people's primary group on some hosts.
	UsersGroup = 100
)

// Ordinary reports whether an id is a person's, or a group's of people.
func Ordinary(id uint32) bool {
	return id >= FirstOrdinary && id < HostBase && (id < FirstReserved || id > LastReserved)
}

// Shifted is the usual mapping of both users and groups.
func Shifted() []Range { return []Range{{0, HostBase, uint32(Available())}} }

// HostIDs is the mapping of a node whose /home is the host's. Ordinary ids are
// the host's own, since NFS and FUSE cannot make the id-mapped mount that would
// undo a shift. The others are as in Shifted.
func HostIDs() (users, groups []Range) {
	people := []Range{
		{FirstOrdinary, FirstOrdinary, FirstReserved - FirstOrdinary},
		{FirstReserved, HostBase + FirstReserved, LastReserved + 1 - FirstReserved},
		{LastReserved + 1, LastReserved + 1, HostBase - LastReserved - 1},
	}
	return append([]Range{{0, HostBase, FirstOrdinary}}, people...), append([]Range{
		{0, HostBase, UsersGroup},
		{UsersGroup, UsersGroup, 1},
		{UsersGroup + 1, HostBase + UsersGroup + 1, FirstOrdinary - UsersGroup - 1},
	}, people...)
}

package link

// Accounts are the users and groups that every instance has, beside its image's.
type Accounts struct {
	Users []User `json:"users,omitempty"`
	// Groups include the users' own.
	Groups []Group `json:"groups,omitempty"`
}

// User is an account.
type User struct {
	Name  string `json:"name"`
	UID   uint32 `json:"uid"`
	GID   uint32 `json:"gid"`
	Shell string `json:"shell"`
	// Groups names the user's other groups, which may be the image's.
	Groups []string `json:"groups,omitempty"`
	// SSHKeys are lines of authorized_keys.
	SSHKeys []string `json:"sshKeys,omitempty"`
	// HostHome is the user's home on an instance whose /home is the host's. If it
	// is empty, that directory has none for them.
	HostHome string `json:"hostHome,omitempty"`
	// HomeKeys are a copy of the user's own authorized_keys, for instances that lack the original.
	HomeKeys []string `json:"homeKeys,omitempty"`
}

// Group is a group of users.
type Group struct {
	Name string `json:"name"`
	GID  uint32 `json:"gid"`
}

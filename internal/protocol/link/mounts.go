package link

// SharedMount is a shared file system, or a folder of one, that a node has mounted.
type SharedMount struct {
	FileSystemID string `json:"fileSystemId"`
	// Folder is relative to the file system's top, and empty for the top itself.
	Folder   string `json:"folder,omitempty"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	NoSuid   bool   `json:"noSuid,omitempty"`
	NoExec   bool   `json:"noExec,omitempty"`
}

// FileSystemLabel is what a node can read about a file system before it mounts it.
type FileSystemLabel struct {
	// Type is "EFS", "LUSTRE" or "OPENZFS". One with no type mounts as any.
	Type      string `json:"type,omitempty"`
	MountName string `json:"mountName,omitempty"`
	// Notices are told at each mount.
	Notices []string `json:"notices,omitempty"`
}

// Package mountspec reads what a mount of EFS or FSx asks for: its source, its options and its target.
//
// It touches nothing. agent/mounts makes the mounts, and the server predicts them for the login node.
package mountspec

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// The types that mount knows a shared file system by.
const (
	typeEFS    = "efs"
	typeLustre = "lustre"
	typeNFS    = "nfs"
	typeNFS4   = "nfs4"
)

// Types lists them.
var Types = []string{typeEFS, typeLustre, typeNFS, typeNFS4}

// Within reports whether a clean, absolute path is folder or lies below it.
func Within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}

// ByTarget orders mounts so that a folder comes before those in it.
func ByTarget(a, b link.SharedMount) int { return strings.Compare(a.Target, b.Target) }

// Unescape undoes the escapes of mountinfo and fstab.
func Unescape(field string) string {
	if !strings.Contains(field, `\`) {
		return field
	}
	return strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`, `\043`, "#").Replace(field)
}

// MaxMirrored is the most mounts that a login node takes over from compute nodes.
const MaxMirrored = 100

// systemFolders are where another instance may not have this one mount anything,
// since what lies there decides what this one's root runs.
const systemFolders = `/bin /boot /dev /etc /lib /lib32 /lib64 /opt/aws /opt/muster /proc /root /run /sbin /sys /usr
	/var/lib /var/log /var/run /var/spool`

// CheckMirrored says why a mount that another instance has reported may not be made on this one.
func CheckMirrored(m link.SharedMount) error {
	switch {
	case !IsID(m.FileSystemID):
		return fmt.Errorf("%.100q is not the id of a file system", m.FileSystemID)
	case m.Folder != "" && (!filepath.IsLocal(m.Folder) || path.Clean(m.Folder) != m.Folder || m.Folder == "."):
		return fmt.Errorf("%.100q is not a folder of %s", m.Folder, m.FileSystemID)
	case !path.IsAbs(m.Target) || path.Clean(m.Target) != m.Target:
		return fmt.Errorf("%.100q is not a mount point for %s", m.Target, m.FileSystemID)
	}
	for folder := range strings.FieldsSeq(systemFolders) {
		if Within(m.Target, folder) || Within(folder, m.Target) {
			return fmt.Errorf("%s is not mounted on %.100q here, because %s belongs to the system; use a login node group to have it there",
				m.FileSystemID, m.Target, folder)
		}
	}
	return nil
}

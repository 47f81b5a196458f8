package mounts

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/mountspec"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

// Current returns the shared mounts of this instance, in order of target. It
// asks the kernel, so it also knows of umount and of a script's own binds.
func Current() ([]link.SharedMount, error) {
	shown, err := readTable()
	return slices.DeleteFunc(shown, func(m link.SharedMount) bool { return m.FileSystemID == "" }), err
}

func isMounted(want link.SharedMount) (bool, error) {
	shown, err := readTable()
	return slices.ContainsFunc(shown, sameAs(want)), err
}

// sameAs matches the same folder at the same target, whatever its flags.
func sameAs(a link.SharedMount) func(link.SharedMount) bool {
	return func(b link.SharedMount) bool {
		return a.FileSystemID == b.FileSystemID && a.Folder == b.Folder && a.Target == b.Target
	}
}

func readTable() ([]link.SharedMount, error) {
	text, err := os.ReadFile("/proc/self/mountinfo")
	return sharedIn(string(text)), err
}

// entry is a line of mountinfo. root is the mounted folder's path on its device.
type entry struct {
	device, root, target string
	flags                []string
}

// sharedIn returns the shared mounts that no later mount covers. One whose
// files have been deleted has no id.
func sharedIn(mountinfo string) (shown []link.SharedMount) {
	var attached, others []entry
	for line := range strings.Lines(mountinfo) {
		fields := strings.Split(line, " ")
		if len(fields) < 6 {
			continue
		}
		e := entry{
			device: fields[2], flags: strings.Split(fields[5], ","),
			root: mountspec.Unescape(fields[3]), target: mountspec.Unescape(fields[4]),
		}
		if e.target == nodepath.Pool || path.Dir(e.target) == nodepath.HostDirs || isShare(e.target) {
			attached = append(attached, e)
		} else if !mountspec.Within(e.target, nodepath.Storage) && e.target != "/" {
			others = append(others, e)
		}
	}
	for _, e := range others {
		shown = slices.DeleteFunc(shown, func(m link.SharedMount) bool { return mountspec.Within(m.Target, e.target) })
		for _, from := range attached {
			if e.device == from.device && mountspec.Within(e.root, from.root) {
				shown = append(shown, e.sharedFrom(from))
				break
			}
		}
	}
	slices.SortFunc(shown, mountspec.ByTarget)
	return shown
}

// isShare recognises a share that is attached by itself, and not with its whole pool.
func isShare(target string) bool {
	return path.Base(target) == nodepath.ShareFiles && path.Dir(path.Dir(target)) == nodepath.Pool
}

func (e entry) sharedFrom(from entry) link.SharedMount {
	id, folder := path.Base(from.target), strings.TrimPrefix(strings.TrimPrefix(e.root, from.root), "/")
	if isShare(from.target) {
		id = path.Base(path.Dir(from.target))
	} else if from.target == nodepath.Pool {
		id, folder, _ = strings.Cut(folder, "/")
		folder = strings.TrimPrefix(strings.TrimPrefix(folder, nodepath.ShareFiles), "/")
	}
	if !mountspec.IsID(id) || strings.HasSuffix(e.root, "//deleted") {
		return link.SharedMount{Target: e.target}
	}
	return link.SharedMount{
		FileSystemID: id, Folder: folder, Target: e.target,
		ReadOnly: slices.Contains(e.flags, "ro"), NoSuid: slices.Contains(e.flags, "nosuid"), NoExec: slices.Contains(e.flags, "noexec"),
	}
}

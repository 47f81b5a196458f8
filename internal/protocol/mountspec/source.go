package mountspec

import (
	"fmt"
	"path"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// The values of link.FileSystemLabel's Type.
const (
	kindEFS     = "EFS"
	kindLustre  = "LUSTRE"
	kindOpenZFS = "OPENZFS"
)

// openZFSTop is the path of the root volume of every FSx for OpenZFS.
const openZFSTop = "fsx"

// Source is what the first word of a mount asks for.
type Source struct {
	ID   string
	kind string
	// top is the name that Lustre and OpenZFS put before the folder.
	top    string
	folder string
}

// IsID reports whether a word has the form of a file system's id.
func IsID(word string) bool {
	const maxDigits = 40
	digits, ok := strings.CutPrefix(word, "fs-")
	return ok && digits != "" && len(digits) <= maxDigits && strings.Trim(digits, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}

// ParseSource reads the first word of a mount of a type.
// It goes by the id alone, because scripts build the rest of a DNS name as they please.
func ParseSource(typ, text string) (Source, error) {
	host, folder, _ := strings.Cut(text, ":")
	host, network, _ := strings.Cut(strings.ToLower(host), "@")
	s := Source{kind: kindEFS, folder: strings.TrimPrefix(path.Clean("/"+folder), "/")}
	for name := range strings.SplitSeq(host, ".") {
		if IsID(name) {
			s.ID = name
		} else if name == "fsx" && s.ID != "" {
			s.kind = kindOpenZFS
		}
	}
	switch {
	case s.ID == "":
		return s, fmt.Errorf("%q names no file system: a node mounts only Muster's EFS and FSx file systems, by id or DNS name, such as %s. "+
			"To share a directory of the host, give it an id under fileSystems in muster.yaml", text, Example(typ, "fs-ID"))
	case (typ == typeLustre) != (network != ""), typ == typeEFS && s.kind != kindEFS:
		return s, fmt.Errorf("%q is not a source of type %s; write it as %s, or change the type", text, typ, Example(typ, s.ID))
	case typ == typeLustre:
		s.kind = kindLustre
	case s.kind == kindEFS:
		return s, nil
	}
	s.top, s.folder, _ = strings.Cut(s.folder, "/")
	if s.kind == kindLustre && s.top == "" {
		return s, fmt.Errorf("%q lacks the mount name; write it as %s", text, Example(typ, s.ID))
	}
	if s.kind == kindOpenZFS && s.top != openZFSTop {
		return s, fmt.Errorf("%q is not a path of FSx for OpenZFS, which all start with /fsx; write it as %s:/fsx/", text, host)
	}
	return s, nil
}

// Example shows how a source of a type is written.
func Example(typ, id string) string {
	switch typ {
	case typeEFS:
		return id + ":/"
	case typeLustre:
		return id + ".fsx.REGION.amazonaws.com@tcp:/MOUNTNAME"
	}
	return id + ".efs.REGION.amazonaws.com:/"
}

// Check refuses a source that AWS would, given what the file system is.
func (s Source) Check(label link.FileSystemLabel) error {
	switch {
	case label.Type == "", label.Type == s.kind && (s.kind != kindLustre || label.MountName == s.top):
		return nil
	case label.Type == kindEFS:
		return fmt.Errorf("%s is an EFS file system; mount it with -t efs %s:/", s.ID, s.ID)
	case label.Type == kindOpenZFS:
		return fmt.Errorf("%s is an FSx for OpenZFS file system; mount it with -t nfs %s.fsx.REGION.amazonaws.com:/fsx/", s.ID, s.ID)
	}
	return fmt.Errorf("%s is an FSx for Lustre file system whose mount name is %s; "+
		"mount it with -t lustre %s.fsx.REGION.amazonaws.com@tcp:/%s",
		s.ID, label.MountName, s.ID, label.MountName)
}

// Options is a mount's list of options, sorted by what becomes of them.
type Options struct {
	ReadOnly, noSuid, noExec, Remount bool
	// Ignored are those that have no effect here.
	Ignored []string
}

// ParseOptions reads the argument of mount's -o.
func ParseOptions(list string) (o Options, err error) {
	for option := range strings.SplitSeq(list, ",") {
		switch name, _, _ := strings.Cut(option, "="); name {
		case "ro", "rw":
			o.ReadOnly = name == "ro"
		case "nosuid", "suid":
			o.noSuid = name == "nosuid"
		case "noexec", "exec":
			o.noExec = name == "noexec"
		case "remount":
			o.Remount = true
		case "accesspoint":
			return o, fmt.Errorf("the option %s is refused: Muster has no EFS access points, and without it the whole file system would show. "+
				"Mount the access point's folder, as fs-ID:/FOLDER", option)
		// These are mount's own, or say what holds of a local directory anyway.
		case "", "defaults", "_netdev", "auto", "noauto", "nofail", "comment", "nodev", "async", "nouser", "flock", "hard":
		default:
			if !strings.HasPrefix(strings.ToLower(name), "x-") {
				o.Ignored = append(o.Ignored, name)
			}
		}
	}
	return o, nil
}

// MountAt returns the mount of the source on a target.
func (s Source) MountAt(target string, o Options) link.SharedMount {
	return link.SharedMount{FileSystemID: s.ID, Folder: s.folder, Target: target, ReadOnly: o.ReadOnly, NoSuid: o.noSuid, NoExec: o.noExec}
}

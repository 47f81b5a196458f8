package mounts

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

// source is what the first word of a mount asks for.
type source struct {
	id   string
	kind string
	// top is the name that Lustre and OpenZFS put before the folder.
	top    string
	folder string
}

func isID(word string) bool {
	const maxDigits = 40
	digits, ok := strings.CutPrefix(word, "fs-")
	return ok && digits != "" && len(digits) <= maxDigits && strings.Trim(digits, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}

// parseSource keys on the id alone, because scripts build the rest of a DNS name as they please.
func parseSource(typ, text string) (source, error) {
	host, folder, _ := strings.Cut(text, ":")
	host, network, _ := strings.Cut(strings.ToLower(host), "@")
	s := source{kind: kindEFS, folder: strings.TrimPrefix(path.Clean("/"+folder), "/")}
	for name := range strings.SplitSeq(host, ".") {
		if isID(name) {
			s.id = name
		} else if name == "fsx" && s.id != "" {
			s.kind = kindOpenZFS
		}
	}
	switch {
	case s.id == "":
		return s, fmt.Errorf("%q names no file system: a node mounts only Muster's EFS and FSx file systems, by id or DNS name, such as %s. "+
			"To share a directory of the host, give it an id under fileSystems in muster.yaml", text, example(typ, "fs-ID"))
	case (typ == typeLustre) != (network != ""), typ == typeEFS && s.kind != kindEFS:
		return s, fmt.Errorf("%q is not a source of type %s; write it as %s, or change the type", text, typ, example(typ, s.id))
	case typ == typeLustre:
		s.kind = kindLustre
	case s.kind == kindEFS:
		return s, nil
	}
	s.top, s.folder, _ = strings.Cut(s.folder, "/")
	if s.kind == kindLustre && s.top == "" {
		return s, fmt.Errorf("%q lacks the mount name; write it as %s", text, example(typ, s.id))
	}
	if s.kind == kindOpenZFS && s.top != openZFSTop {
		return s, fmt.Errorf("%q is not a path of FSx for OpenZFS, which all start with /fsx; write it as %s:/fsx/", text, host)
	}
	return s, nil
}

func example(typ, id string) string {
	switch typ {
	case typeEFS:
		return id + ":/"
	case typeLustre:
		return id + ".fsx.REGION.amazonaws.com@tcp:/MOUNTNAME"
	}
	return id + ".efs.REGION.amazonaws.com:/"
}

// check refuses a source that AWS would, given what the file system is.
func (s source) check(label link.FileSystemLabel) error {
	switch {
	case label.Type == "", label.Type == s.kind && (s.kind != kindLustre || label.MountName == s.top):
		return nil
	case label.Type == kindEFS:
		return fmt.Errorf("%s is an EFS file system; mount it with -t efs %s:/", s.id, s.id)
	case label.Type == kindOpenZFS:
		return fmt.Errorf("%s is an FSx for OpenZFS file system; mount it with -t nfs %s.fsx.REGION.amazonaws.com:/fsx/", s.id, s.id)
	}
	return fmt.Errorf("%s is an FSx for Lustre file system whose mount name is %s; mount it with -t lustre %s.fsx.REGION.amazonaws.com@tcp:/%s",
		s.id, label.MountName, s.id, label.MountName)
}

// options is a mount's list of options, sorted by what becomes of them.
type options struct {
	readOnly, noSuid, noExec, remount bool
	// idle are those that have no effect here.
	idle []string
}

func parseOptions(list string) (o options, err error) {
	for option := range strings.SplitSeq(list, ",") {
		switch name, _, _ := strings.Cut(option, "="); name {
		case "ro", "rw":
			o.readOnly = name == "ro"
		case "nosuid", "suid":
			o.noSuid = name == "nosuid"
		case "noexec", "exec":
			o.noExec = name == "noexec"
		case "remount":
			o.remount = true
		case "accesspoint":
			return o, fmt.Errorf("the option %s is refused: Muster has no EFS access points, and without it the whole file system would show. "+
				"Mount the access point's folder, as fs-ID:/FOLDER", option)
		// These are mount's own, or say what holds of a local directory anyway.
		case "", "defaults", "_netdev", "auto", "noauto", "nofail", "comment", "nodev", "async", "nouser", "flock", "hard":
		default:
			if !strings.HasPrefix(strings.ToLower(name), "x-") {
				o.idle = append(o.idle, name)
			}
		}
	}
	return o, nil
}

func (s source) mountAt(target string, o options) link.SharedMount {
	return link.SharedMount{FileSystemID: s.id, Folder: s.folder, Target: target, ReadOnly: o.readOnly, NoSuid: o.noSuid, NoExec: o.noExec}
}

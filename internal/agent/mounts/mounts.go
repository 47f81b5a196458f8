// Package mounts makes a node's mounts of EFS and FSx work as users write them.
//
// The provider attaches every file system below provider.StorageDir. mount(8)
// runs a helper for the types efs, lustre, nfs and nfs4, and ours binds from there.
package mounts

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/protocol/mountspec"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

const diversionsPath = "/var/lib/dpkg/diversions"

// Install puts mount's helpers in place. It starts no process.
func Install() error {
	for _, typ := range mountspec.Types {
		path := "/sbin/mount." + typ
		_ = os.Remove(path) // the image's own may be a link, or setuid
		script := fmt.Sprintf("#!/bin/sh\nexec %s agent mount %s \"$@\"\n", nodepath.Binary, typ)
		if err := os.WriteFile(path, []byte(script), 0o755); err != nil {
			return err
		}
	}
	return divertHelpers(diversionsPath)
}

// divertHelpers does what `dpkg-divert --local` would, so that installing
// nfs-common leaves our helpers in place. dpkg compares paths as text, and
// packages spell them both ways.
func divertHelpers(path string) error {
	diversions, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	lines := append([]byte("\n"), diversions...)
	for _, folder := range []string{"/sbin", "/usr/sbin"} {
		for _, typ := range mountspec.Types {
			if helper := folder + "/mount." + typ; !bytes.Contains(lines, []byte("\n"+helper+"\n")) {
				lines = fmt.Appendf(lines, "%s\n%s.distrib\n:\n", helper, helper)
			}
		}
	}
	return os.WriteFile(path, lines[1:], 0o644)
}

// failedMount is the status with which mount and its helpers fail.
const failedMount = 32

// Main runs `muster agent mount ARGS...`, as a process of its own.
func Main(args []string) error {
	if len(args) == 0 {
		return errors.New("usage: muster agent mount TYPE SOURCE TARGET [-o OPTIONS]")
	}
	if args[0] == fstabCommand {
		return mountFstab()
	}
	if err := runHelper(args[0], args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "mount.%s: %v\n", args[0], err)
		// Scripts seldom check a mount, and a node without it looks healthy.
		notice.Keep("A mount failed on a node: %v.", err)
		os.Exit(failedMount)
	}
	return nil
}

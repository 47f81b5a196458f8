package mounts

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/mountspec"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

// fstabCommand is the argument with which Main mounts what fstab lists.
const fstabCommand = "fstab"

// Remount returns the command that mounts what /etc/fstab lists, or nil if it lists nothing.
func Remount() []string {
	if len(readFstab()) == 0 {
		return nil
	}
	return []string{nodepath.Binary, "agent", "mount", fstabCommand}
}

// readFstab returns the fields of each line that has at least a type.
func readFstab() (lines [][]string) {
	text, _ := os.ReadFile("/etc/fstab") // an image need not have one
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) >= 3 && !strings.HasPrefix(fields[0], "#") {
			lines = append(lines, fields)
		}
	}
	return lines
}

// mountFstab does what systemd would at boot. Beyond mount -a, that is to make
// mount points, and to mount what it would mount at first use.
func mountFstab() error {
	commands := [][]string{{"-a"}}
	var errs []error
	for _, fields := range readFstab() {
		if !slices.Contains(mountspec.Types, fields[2]) {
			continue
		}
		errs = append(errs, os.MkdirAll(mountspec.Unescape(fields[1]), 0o755))
		if len(fields) > 3 && strings.Contains(fields[3], "noauto") && strings.Contains(fields[3], "x-systemd.automount") {
			commands = append(commands, []string{"--target", mountspec.Unescape(fields[1])})
		}
	}
	for _, args := range commands {
		cmd := exec.Command("mount", args...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			errs = append(errs, fmt.Errorf("mount %s: %w", strings.Join(args, " "), err))
		}
	}
	return errors.Join(errs...)
}

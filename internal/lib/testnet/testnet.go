// Package testnet keeps tests off the machine's network.
package testnet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// marker names the network namespace that Isolate made.
const marker = "MUSTER_TEST_NETNS"

// Isolate re-executes the test binary in a network namespace that has only a
// loopback link, and a mount namespace whose resolv.conf names 127.0.0.1.
// Nothing a test sends can then leave the machine, and the links, rules and
// sysctls it sets end with it.
//
// Call it in TestMain before anything with an effect; a binary that doubles as
// a supervisor or an instance's command takes that role first. It needs root, and
// exits on failure.
func Isolate() {
	if err := isolate(); err != nil {
		fmt.Fprintln(os.Stderr, "these tests need root, to make a network namespace of their own:", err)
		os.Exit(1)
	}
}

func isolate() error {
	current, err := os.Readlink("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	if os.Getenv(marker) == current {
		return nil
	}

	// Only this thread moves, and exec makes it the whole process.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("unshare: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("stop mounts from reaching the host: %w", err)
	}
	if err := replaceResolver(); err != nil {
		return fmt.Errorf("replace resolv.conf: %w", err)
	}
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		return fmt.Errorf("bring lo up: %w", err)
	}
	if current, err = os.Readlink("/proc/thread-self/ns/net"); err != nil {
		return err
	}
	if err := os.Setenv(marker, current); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return unix.Exec(self, os.Args, os.Environ())
}

func replaceResolver() error {
	file, err := os.CreateTemp("", "resolv.conf")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.WriteString("nameserver 127.0.0.1\n")
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	err = unix.Mount(file.Name(), "/etc/resolv.conf", "", unix.MS_BIND, "")
	if errors.Is(err, fs.ErrNotExist) {
		return nil // without the file, resolvers use loopback anyway
	}
	return err
}

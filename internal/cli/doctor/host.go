package doctor

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/lib/rootless"
	"github.com/muster-hpc/muster/internal/provider/image"
)

// host is all that the checks ask of a machine.
type host interface {
	// isRoot is true of a rootless command too, within its namespace.
	isRoot() bool
	isRootless() bool
	rootlessObstacle() *rootless.Obstacle
	tryTunnel() error
	tryDevice(path string) error
	isStatic() (bool, error)
	stockCached(cache string) bool
	images(cache string) ([]image.Image, error)
	findProgram(name string) (string, error)
	output(ctx context.Context, program string, args ...string) (string, error)
	readFile(path string) (string, error)
	// fileSystem describes the one on which path is, or would be made.
	fileSystem(path string) (fileSystem, error)
	tryUserNamespace(ctx context.Context) error
	tryOverlay(ctx context.Context, dir string) error
	tryLinks(ctx context.Context) error
}

type fileSystem struct {
	magic     int64
	freeBytes uint64
}

// thisHost is the machine that Muster runs on.
type thisHost struct{}

func (thisHost) isRoot() bool                               { return os.Geteuid() == 0 }
func (thisHost) images(cache string) ([]image.Image, error) { return image.Cached(cache) }
func (thisHost) stockCached(cache string) bool              { return image.DefaultCached(cache) }
func (thisHost) findProgram(name string) (string, error)    { return image.FindProgram(name) }

func (thisHost) isStatic() (bool, error) {
	binary, err := elf.Open("/proc/self/exe")
	if err != nil {
		return false, err
	}
	dynamic := slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	return !dynamic, binary.Close()
}

func (h thisHost) output(ctx context.Context, program string, args ...string) (string, error) {
	path, err := h.findProgram(program)
	if err != nil {
		return "", err
	}
	return outputOf(exec.CommandContext(ctx, path, args...))
}

func (thisHost) readFile(path string) (string, error) {
	data, err := os.ReadFile(path)
	return string(data), err
}

func (thisHost) fileSystem(path string) (fileSystem, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(nearestExisting(path)+"/", &stat); err != nil {
		return fileSystem{}, fmt.Errorf("%s: %w", path, err)
	}
	return fileSystem{magic: stat.Type, freeBytes: stat.Bavail * uint64(stat.Bsize)}, nil
}

func (thisHost) tryUserNamespace(ctx context.Context) error {
	mapping := []syscall.SysProcIDMap{{ContainerID: 0, HostID: idmap.HostBase, Size: idmap.Available()}}
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", ":")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: mapping, GidMappings: mapping}
	return cmd.Run()
}

func (thisHost) tryOverlay(ctx context.Context, dir string) error {
	scratch, err := os.MkdirTemp(nearestExisting(dir), ".muster-doctor-")
	if err != nil {
		return err
	}
	// Some file systems mount and then fail to make a whiteout, so delete a lower file too.
	cmd := exec.CommandContext(ctx, "/bin/sh", "-ec", `mkdir lower upper work merged; : >lower/file
mount -t overlay -o "$OPTIONS",lowerdir=lower,upperdir=upper,workdir=work overlay merged
rm merged/file`)
	options := "volatile"
	if idmap.Rootless() {
		options += ",userxattr"
	}
	cmd.Dir, cmd.Env = scratch, append(os.Environ(), "OPTIONS="+options)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	_, err = outputOf(cmd)
	return errors.Join(err, os.RemoveAll(scratch))
}

func (thisHost) tryLinks(ctx context.Context) error {
	// The child holds a network namespace until its input closes.
	sleeper := exec.CommandContext(ctx, "/bin/cat")
	sleeper.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	input, err := sleeper.StdinPipe()
	if err != nil {
		return err
	}
	if err := sleeper.Start(); err != nil {
		return fmt.Errorf("cannot make a network namespace: %w", err)
	}
	return errors.Join(addLinks(sleeper.Process.Pid), input.Close(), sleeper.Wait())
}

func addLinks(pid int) error {
	namespace, err := netns.GetFromPid(pid)
	if err != nil {
		return err
	}
	defer namespace.Close()
	handle, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	for _, link := range []netlink.Link{
		&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "bridge"}},
		&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "near"}, PeerName: "far"},
	} {
		if err := handle.LinkAdd(link); err != nil {
			return fmt.Errorf("cannot make a %s: %w", link.Type(), err)
		}
	}
	return nil
}

// outputOf runs cmd. An error includes the first line of its complaint.
func outputOf(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		complaint, _, _ := strings.Cut(string(exit.Stderr), "\n")
		err = fmt.Errorf("%s (%w)", complaint, err)
	}
	return string(out), err
}

// nearestExisting lets a check look at where a directory will be without making it.
func nearestExisting(path string) string {
	for path != filepath.Dir(path) {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		path = filepath.Dir(path)
	}
	return path
}

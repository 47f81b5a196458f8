package cgroupv1

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
)

// Mirror serves at folder the hierarchies that Mount has put at source. Only the node's root can enter it.
//
// The agent itself must never look into it. If it were killed in the middle of such a request, it would wait for ever for itself.
func Mirror(source, folder string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	options := &fs.Options{
		EntryTimeout: new(time.Second), AttrTimeout: new(time.Second),
		MountOptions: fuse.MountOptions{
			Name: "muster", DirectMountStrict: true, DisableXAttrs: true, DisableReadDirPlus: true, DisableSplice: true, MaxWrite: 8 << 10,
		},
	}
	server, err := fuse.NewServer(fs.NewNodeFS(&entry{path: source}, options), folder, &options.MountOptions)
	if err != nil {
		return fmt.Errorf("mount Slurm's view of the node's cgroups: %w", err)
	}
	go server.Serve()
	return nil
}

// entry is a folder or a file of the mirror. Cgroups are never renamed, so it keeps its real path.
type entry struct {
	fs.Inode
	path string
}

func (e *entry) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	child := &entry{path: filepath.Join(e.path, name)}
	var stat syscall.Stat_t
	if err := syscall.Lstat(child.path, &stat); err != nil {
		return nil, fs.ToErrno(err)
	}
	out.FromStat(&stat)
	// slurmstepds lock a cgroup's folder against each other, so it must stay the same inode.
	if known := e.GetChild(name); known != nil {
		return known, 0
	}
	return e.NewInode(ctx, child, fs.StableAttr{Mode: stat.Mode}), 0
}

func (e *entry) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	var stat syscall.Stat_t
	err := syscall.Lstat(e.path, &stat)
	out.FromStat(&stat)
	return fs.ToErrno(err)
}

// Setattr changes nothing. Opening a file to write it truncates it, which means nothing to a cgroup's.
func (e *entry) Setattr(ctx context.Context, _ fs.FileHandle, _ *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	return e.Getattr(ctx, nil, out)
}

func (e *entry) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	return fs.NewLoopbackDirStream(e.path)
}

func (e *entry) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	if err := syscall.Mkdir(filepath.Join(e.path, name), mode); err != nil {
		return nil, fs.ToErrno(err)
	}
	return e.Lookup(ctx, name, out)
}

func (e *entry) Rmdir(_ context.Context, name string) syscall.Errno {
	return fs.ToErrno(syscall.Rmdir(filepath.Join(e.path, name)))
}

// Open keeps nothing open. Slurm writes a value in one call, and reads a file from its start.
func (e *entry) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return &openFile{path: e.path}, fuse.FOPEN_DIRECT_IO | fuse.FOPEN_NOFLUSH, 0
}

type openFile struct {
	path string
	// text is what the file had at the first read.
	text []byte
}

func (f *openFile) Read(_ context.Context, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	if f.text == nil {
		text, err := os.ReadFile(f.path)
		if err != nil {
			return nil, fs.ToErrno(err)
		}
		f.text = text
	}
	n := copy(into, f.text[min(offset, int64(len(f.text))):])
	return fuse.ReadResultData(into[:n]), 0
}

func (f *openFile) Write(_ context.Context, data []byte, _ int64) (uint32, syscall.Errno) {
	value := strings.Trim(string(data), "\x00\n ")
	var err error
	switch filepath.Base(f.path) {
	case "cgroup.procs", "tasks":
		pid, _ := strconv.Atoi(value) // no process has the id 0
		err = Move(f.path, pid)
	case "freezer.state":
		suspend(filepath.Dir(f.path), value == "FROZEN")
	default:
		err = writeFile(f.path, data)
	}
	return uint32(len(data)), fs.ToErrno(err)
}

// suspend stops or continues a step with signals. A process that version 1 has
// frozen outlives SIGKILL, so a node with a suspended job could not die.
func suspend(step string, stop bool) {
	signal := syscall.SIGCONT
	if stop {
		signal = syscall.SIGSTOP
	}
	// One may fork before its signal arrives, so the list is read until it has no newcomer.
	signalled := map[int]bool{}
	for found := true; found; {
		found = false
		for _, pid := range cgroup.ListBelow(step, "cgroup.procs") {
			if !signalled[pid] {
				_ = syscall.Kill(pid, signal) // it may have just ended
				signalled[pid], found = true, stop
			}
		}
	}
}

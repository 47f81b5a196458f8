// Package figures gives each instance its own /proc/meminfo, /proc/loadavg and /proc/stat, worked out from its cgroup.
//
// It does for three files what lxcfs does, and differs where a Slurm node needs it to. lxcfs (5.0) counts
// load only three cgroups deep, and Slurm's tasks are deeper. It numbers CPUs from 0, while the kernel's
// calls and /sys go by the host's numbers. And it knows nothing of an instance's own boot time.
package figures

import (
	"context"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// Files are the names that each instance has, both in its folder and in /proc.
var Files = []string{"meminfo", "loadavg", "stat"}

// Instance is what the figures of one are made from.
type Instance struct {
	Cgroup      string
	MemoryBytes int64
	// CPUs is empty for an instance that runs on all of the host's.
	CPUs   []int
	Booted time.Time

	load load
}

// Server is a FUSE file system with a folder for each instance.
//
// Its own process must never look into it. If that were killed in the middle of such a request, it would wait for ever for itself.
type Server struct {
	top       fs.Inode
	instances sync.Map // of *Instance, by id
}

// Mount makes the folder and serves it, for as long as the process lives.
func Mount(folder string) (*Server, error) {
	if err := os.Mkdir(folder, 0o755); err != nil {
		return nil, err
	}
	s := &Server{}
	// Only the files' content changes, and that is never cached.
	options := &fs.Options{
		EntryTimeout: new(time.Hour), AttrTimeout: new(time.Hour),
		MountOptions: fuse.MountOptions{Name: "muster", AllowOther: true, DirectMountStrict: true, DisableXAttrs: true, MaxWrite: 16 << 10},
	}
	server, err := fuse.NewServer(fs.NewNodeFS(&s.top, options), folder, &options.MountOptions)
	if err != nil {
		return nil, fmt.Errorf("mount a FUSE file system: %w", err)
	}
	go server.Serve()
	go s.sampleLoads()
	return s, nil
}

// Add makes an instance's folder, which has its id for a name.
func (s *Server) Add(id string, instance *Instance) {
	ctx := context.Background()
	folder := s.top.NewPersistentInode(ctx, &fs.Inode{}, fs.StableAttr{Mode: syscall.S_IFDIR})
	renderers := []func() ([]byte, error){instance.meminfo, instance.loadavg, instance.stat}
	for i, name := range Files {
		folder.AddChild(name, folder.NewPersistentInode(ctx, &file{render: renderers[i]}, fs.StableAttr{}), true)
	}
	s.top.AddChild(id, folder, true)
	s.instances.Store(id, instance)
}

// Remove does nothing for an instance that was not added.
func (s *Server) Remove(id string) {
	s.instances.Delete(id)
	if folder := s.top.GetChild(id); folder != nil {
		folder.RmAllChildren()
		s.top.RmChild(id)
		_ = s.top.NotifyEntry(id) // The kernel may have forgotten the name already.
	}
}

// file is read-only, and made anew for each reading, as those of /proc are.
type file struct {
	fs.Inode
	render func() ([]byte, error)
}

func (*file) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	out.Mode, out.Nlink = 0o444, 1
	return 0
}

func (f *file) Open(_ context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	if flags&syscall.O_ACCMODE != syscall.O_RDONLY {
		return nil, 0, syscall.EACCES
	}
	return &reading{render: f.render}, fuse.FOPEN_DIRECT_IO, 0
}

// reading is an open file. Programs such as top keep it open, and go back to its start for new figures.
type reading struct {
	render func() ([]byte, error)

	mu   sync.Mutex
	text []byte
}

func (r *reading) Read(_ context.Context, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if offset == 0 || r.text == nil {
		text, err := r.render()
		if err != nil {
			return nil, syscall.EIO
		}
		r.text = text
	}
	n := copy(into, r.text[min(offset, int64(len(r.text))):])
	return fuse.ReadResultData(into[:n]), 0
}

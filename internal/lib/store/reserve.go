package store

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/disk"
)

// Ending an instance takes a write, and is what frees a disk that a job has filled.
// So the store holds some of the disk back, and gives it up piece by piece to the
// writes that make room. They are then as durable, and as visible, as any other.
const (
	reserveBytes = 32 << 20
	// reservePiece is enough for several transactions. It is small because anybody may take what is left of it.
	reservePiece = 128 << 10
)

type urgentKey struct{}

// Urgent marks a context whose writes end or delete something, and may use the reserve of a full disk.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

// reserve is room on the disk, in a file that has no name and so goes with the process.
type reserve struct {
	mu   sync.Mutex
	file *os.File
	size int64
}

// FillReserve takes from the disk what the reserve lacks, but never so much that the disk is then full.
func (db *DB) FillReserve() error {
	r := &db.reserve
	r.mu.Lock()
	defer r.mu.Unlock()
	free, err := disk.Free(db.dir)
	more := min(reserveBytes-r.size, free-2*disk.FullBelow)
	if err != nil || more <= 0 {
		return err
	}
	if r.file == nil {
		file, err := os.CreateTemp(db.dir, "reserve-")
		if err != nil {
			return err
		}
		r.file = file
		if err := os.Remove(file.Name()); err != nil {
			return err
		}
	}
	err = unix.Fallocate(int(r.file.Fd()), 0, r.size, more)
	if errors.Is(err, unix.EOPNOTSUPP) {
		_, err = r.file.WriteAt(make([]byte, more), r.size)
	}
	if err == nil {
		r.size += more
	}
	return err
}

// ShareReserve gives a full disk a little room for what else is on it. Half of the reserve stays the store's.
func (db *DB) ShareReserve() {
	const room = disk.FullBelow / 2
	if free, err := disk.Free(db.dir); err == nil && free < room {
		db.reserve.release(room-free, reserveBytes/2)
	}
}

// release gives the disk up to so many bytes, keeping some, and reports whether it gave any.
func (r *reserve) release(bytes, keep int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size <= keep {
		return false
	}
	r.size = max(keep, r.size-bytes)
	// Some file systems give the blocks to others only once that is on the disk.
	return errors.Join(r.file.Truncate(r.size), r.file.Sync()) == nil
}

func (r *reserve) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file == nil {
		return nil
	}
	file := r.file
	r.file, r.size = nil, 0
	return file.Close()
}

// write runs a transaction, and an urgent one again for as long as the disk is full and the reserve lasts.
func (db *DB) write(ctx context.Context, fn func(*Tx) error) error {
	urgent := ctx.Value(urgentKey{}) != nil
	for piece := int64(reservePiece); ; piece *= 2 {
		err := explainFull(db.writer.transact(ctx, fn))
		if !urgent || !errors.Is(err, syscall.ENOSPC) {
			return err
		}
		if released := db.reserve.release(piece, 0); !released {
			return err
		}
	}
}

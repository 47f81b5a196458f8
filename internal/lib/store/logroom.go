package store

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/disk"
)

const (
	// logRoomBytes is enough for some thousands of transactions.
	logRoomBytes = 64 << 20
	// indexRoomBytes is more than the index of such a log needs. If the index ran out of room first, SQLite
	// would report a failure for a commit that is whole in the log, and that counts after a crash.
	indexRoomBytes = 1 << 20
)

// logRoom holds the log's index open. Closing it would drop SQLite's locks, so that waits until the store is closed.
type logRoom struct {
	mu    sync.Mutex
	index *os.File
}

// KeepLogRoom gives the write-ahead log blocks beyond its end, which nothing else on the disk can take.
//
// A commit writes only to that log. While the store's own file cannot grow, SQLite's checkpoints fail and the log
// grows instead, into this room. So the store works on a full disk. It takes nothing from a disk that is nearly full.
func (db *DB) KeepLogRoom() (err error) {
	r := &db.logRoom
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.index == nil {
		if r.index, err = os.OpenFile(db.path+"-shm", os.O_WRONLY, 0); err != nil {
			return err
		}
	}
	if err := db.allocateAhead(r.index, indexRoomBytes); err != nil {
		return err
	}
	log, err := os.OpenFile(db.path+"-wal", os.O_WRONLY, 0) // SQLite has no lock on this one
	if err != nil {
		return err
	}
	return errors.Join(db.allocateAhead(log, logRoomBytes), log.Close())
}

func (db *DB) allocateAhead(file *os.File, size int64) error {
	var has unix.Stat_t
	free, err := disk.Free(db.dir)
	err = errors.Join(err, unix.Fstat(int(file.Fd()), &has))
	if lacks := size - has.Blocks*512; err == nil && lacks > 0 && free-lacks > 2*disk.FullBelow {
		err = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
	}
	return err
}

func (r *logRoom) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.index == nil {
		return nil
	}
	index := r.index
	r.index = nil
	return index.Close()
}

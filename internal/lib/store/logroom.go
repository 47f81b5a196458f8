package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/disk"
)

// logRoomBytes is enough for some thousands of transactions.
const logRoomBytes = 64 << 20

// KeepLogRoom gives the write-ahead log blocks beyond its end, which nothing else on the disk can take.
//
// A commit writes only to that log. While the store's own file cannot grow, SQLite's checkpoints fail and the log
// grows instead, into this room. So the store works on a full disk. It takes nothing from a disk that is nearly full.
func (db *DB) KeepLogRoom() error {
	// SQLite's locks are on its other files, so closing this one drops none.
	log, err := os.OpenFile(db.path+"-wal", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	var has unix.Stat_t
	free, err := disk.Free(db.dir)
	err = errors.Join(err, unix.Fstat(int(log.Fd()), &has))
	if lacks := logRoomBytes - has.Blocks*512; err == nil && lacks > 0 && free-lacks > 2*disk.FullBelow {
		err = unix.Fallocate(int(log.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, logRoomBytes)
	}
	return errors.Join(err, log.Close())
}

package statedir

import (
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/disk"
)

// maxLogBytes is the size at which the log takes the place of the one older file that is kept.
const maxLogBytes = 16 << 20

// OpenLog opens the log to read and to add to, after setting it aside if it is full.
func (d Dir) OpenLog() (*os.File, error) {
	if info, err := os.Stat(d.LogPath()); err == nil && info.Size() >= maxLogBytes && d.mayReplaceOlderLog() {
		_ = os.Rename(d.LogPath(), d.LogPath()+".1") // a long log is better than none
	}
	return os.OpenFile(d.LogPath(), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
}

func (d Dir) mayReplaceOlderLog() bool {
	older := d.LogPath() + ".1"
	return !disk.Exists(older) || isOwnLog(older)
}

// BoundLog takes a server's standard error, which came from OpenLog, and returns a writer
// that keeps it from filling the disk. The descriptor itself moves to each
// new file, so that a panic, which Go writes there directly, is in the current one.
func (d Dir) BoundLog(stderr *os.File) io.Writer { return &boundLog{dir: d, file: stderr} }

type boundLog struct {
	dir Dir

	mu   sync.Mutex
	file *os.File
}

func (l *boundLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if info, err := l.file.Stat(); err == nil && info.Size() >= maxLogBytes {
		_ = l.reopen() // the next line tries again
	}
	return l.file.Write(p)
}

func (l *boundLog) reopen() error {
	fresh, err := l.dir.OpenLog()
	if err != nil {
		return err
	}
	return errors.Join(unix.Dup3(int(fresh.Fd()), int(l.file.Fd()), 0), fresh.Close())
}

package agent

import (
	"bytes"
	"context"
	"os"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

// maxLogBytes bounds a log, and the one older file kept beside it.
const maxLogBytes = 16 << 20

// logFile is a log that cannot fill the disk. It adds the time to each line,
// which a daemon in the foreground leaves to whoever reads it.
type logFile struct {
	path string

	mu      sync.Mutex
	file    *os.File
	written int
	midLine bool
}

func (l *logFile) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil || l.written > maxLogBytes {
		closeAll(l.file)
		_ = os.Rename(l.path, l.path+".1") // the first time there is none
		var err error
		if l.file, err = os.OpenFile(l.path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o640); err != nil {
			return 0, err
		}
		l.written = 0
	}
	var stamped []byte
	for line := range bytes.Lines(p) {
		if !l.midLine {
			stamped = time.Now().UTC().AppendFormat(stamped, "2006-01-02T15:04:05.000Z ")
		}
		stamped, l.midLine = append(stamped, line...), line[len(line)-1] != '\n'
	}
	l.written += len(stamped)
	_, err := l.file.Write(stamped)
	return len(p), err
}

// boundLog keeps a log that other programs append to within the same bound, until the context ends.
// It is copied and emptied, as they hold it open.
func boundLog(ctx context.Context, path string) {
	for retry.Sleep(ctx, time.Minute) {
		if info, err := os.Stat(path); err != nil || info.Size() <= maxLogBytes {
			continue
		}
		if text, err := os.ReadFile(path); err == nil {
			_ = os.WriteFile(path+".1", text, 0o600) // on a full disk, emptying it matters more
		}
		_ = os.Truncate(path, 0) // the next look tries again
	}
}

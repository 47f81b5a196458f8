// Package bootlog is an instance's own record of its boots. It is a file of
// link.Entry lines that only grows, so the server can copy it as it is written
// and carry on from any offset after a restart or a reboot.
package bootlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Log is a boot log. It is safe for concurrent use.
type Log struct {
	file *os.File
	// plain gets every entry but output, in words.
	plain io.Writer

	mu    sync.Mutex
	size  int64
	grown chan struct{} // closed and replaced at each entry
}

// Open opens a boot log, or begins one.
func Open(path string, plain io.Writer) (*Log, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	return &Log{file: file, plain: plain, size: size, grown: make(chan struct{})}, err
}

// Add stamps an entry with the time and appends it. A boot goes on without its
// boot log, so a failure to write only loses the entry.
func (l *Log) Add(entry link.Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry.Time = time.Now().UTC()
	line, _ := json.Marshal(entry) // it is plain data
	n, _ := l.file.Write(append(line, '\n'))
	l.size += int64(n)
	close(l.grown)
	l.grown = make(chan struct{})
	if entry.Kind != link.EntryOutput {
		_, _ = io.WriteString(l.plain, entry.LogLine())
	}
}

// Info adds an entry that is about no step.
func (l *Log) Info(format string, args ...any) {
	l.Add(link.Entry{Kind: link.EntryInfo, Text: fmt.Sprintf(format, args...)})
}

// Crowded reports whether the room that is left is needed for how steps end.
func (l *Log) Crowded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.size > link.MaxBootLogBytes/2
}

// Follow copies the boot log from an offset, and then each new entry, until the context ends.
func (l *Log) Follow(ctx context.Context, offset int64, to io.Writer) error {
	buffer := make([]byte, 16<<10)
	for {
		l.mu.Lock()
		size, grown := l.size, l.grown
		l.mu.Unlock()
		if offset < size {
			n, err := io.CopyBuffer(to, io.NewSectionReader(l.file, offset, size-offset), buffer)
			if err != nil {
				return err
			}
			offset += n
			if offset < size {
				return errors.New("the boot log has been cut short")
			}
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return nil
		}
	}
}

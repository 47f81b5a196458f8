// Package journal is an instance's own record of its boots. It is a file of
// link.Entry lines that only grows, so the server can copy it as it is written
// and carry on from any offset after a restart or a reboot.
package journal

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

// Journal is safe for concurrent use.
type Journal struct {
	file *os.File
	// plain gets every entry but output, in words.
	plain io.Writer

	mu    sync.Mutex
	size  int64
	grown chan struct{} // closed and replaced at each entry
}

// Open opens a journal, or begins one.
func Open(path string, plain io.Writer) (*Journal, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	return &Journal{file: file, plain: plain, size: size, grown: make(chan struct{})}, err
}

// Add stamps an entry with the time and appends it. A boot goes on without its
// journal, so a failure to write only loses the entry.
func (j *Journal) Add(entry link.Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	entry.Time = time.Now().UTC()
	line, _ := json.Marshal(entry) // it is plain data
	n, _ := j.file.Write(append(line, '\n'))
	j.size += int64(n)
	close(j.grown)
	j.grown = make(chan struct{})
	if entry.Kind != link.EntryOutput {
		_, _ = io.WriteString(j.plain, entry.LogLine())
	}
}

// Info adds an entry that is about no step.
func (j *Journal) Info(format string, args ...any) {
	j.Add(link.Entry{Kind: link.EntryInfo, Text: fmt.Sprintf(format, args...)})
}

// Crowded reports whether the room that is left is needed for how steps end.
func (j *Journal) Crowded() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.size > link.MaxJournalBytes/2
}

// Follow copies the journal from an offset, and then each new entry, until the context ends.
func (j *Journal) Follow(ctx context.Context, offset int64, to io.Writer) error {
	buffer := make([]byte, 16<<10)
	for {
		j.mu.Lock()
		size, grown := j.size, j.grown
		j.mu.Unlock()
		if offset < size {
			n, err := io.CopyBuffer(to, io.NewSectionReader(j.file, offset, size-offset), buffer)
			if err != nil {
				return err
			}
			if offset += n; offset < size {
				return errors.New("the journal has been cut short")
			}
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return nil
		}
	}
}

// Package bootlog keeps the boot log of each instance, so that it can be read after the instance has gone.
//
// An agent appends what its boot does to a boot log on the instance. The server keeps a copy of that
// file, byte for byte, in DIR/CLUSTER/INSTANCE.jsonl. The copy's size is therefore the offset
// from which the agent must go on sending, however the last transfer was cut short.
package bootlog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/lib/mask"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Store is the folder of all boot logs. The ids given to it become paths, so they must be Muster's own and never a user's text.
type Store struct {
	dir       string
	sensitive *mask.Set
}

// New returns the store in a folder. The sensitive values, which may be nil, are masked in the output that is read from it.
func New(dir string, sensitive *mask.Set) Store { return Store{dir, sensitive} }

func (s Store) path(clusterID, instanceID string) string {
	return filepath.Join(s.dir, clusterID, instanceID+".jsonl")
}

// Copy stores an instance's boot log as it arrives. Only one may be open for an instance.
type Copy struct {
	file    *os.File
	size    int64
	onEntry func(link.Entry) error
	// partial is the start of a line whose end has not arrived.
	partial []byte
}

// maxLineBytes is far more than an agent puts in one entry.
const maxLineBytes = 1 << 20

// ErrFull means that an instance has sent more than a boot log may hold.
var ErrFull = errors.New("the node's boot log has passed its limit")

// Open begins or continues a copy. It calls onEntry before it stores each entry,
// so after a crash onEntry may see an entry twice, but it never misses one.
func (s Store) Open(clusterID, instanceID string, onEntry func(link.Entry) error) (*Copy, error) {
	path := s.path(clusterID, instanceID)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	return &Copy{file: file, size: size, onEntry: onEntry}, err
}

// Offset is how much of the boot log the copy has.
func (c *Copy) Offset() int64 { return c.size }

// Close closes the copy.
func (c *Copy) Close() error { return c.file.Close() }

// Write stores whole lines only, and holds back the start of a line until its end arrives.
func (c *Copy) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		c.partial = append(c.partial, piece...)
		if len(c.partial) > maxLineBytes || c.size+int64(len(c.partial)) > link.MaxBootLogBytes {
			return 0, ErrFull
		}
		if piece[len(piece)-1] != '\n' {
			break
		}
		if entry, ok := parse(c.partial); ok {
			if err := c.onEntry(entry); err != nil {
				return 0, err
			}
		}
		n, err := c.file.Write(c.partial)
		c.size += int64(n)
		c.partial = nil
		if err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// parse reports whether a line is an entry at all, as a node's root can write anything to its boot log.
func parse(line []byte) (entry link.Entry, ok bool) {
	err := json.Unmarshal(line, &entry)
	return entry, err == nil
}

// Page is a part of a boot log.
type Page struct {
	Entries []link.Entry
	// Next is the offset of the next page. More is true if this page ended at its limit, and not at the end of the log.
	Next int64
	More bool
}

// read is Read with nothing masked.
func (s Store) read(clusterID, instanceID string, offset, limit int64) (Page, error) {
	page := Page{Next: offset}
	file, err := os.Open(s.path(clusterID, instanceID))
	if errors.Is(err, fs.ErrNotExist) {
		return page, nil
	} else if err != nil {
		return page, err
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewReader(io.NewSectionReader(file, offset, link.MaxBootLogBytes))
	for page.Next-offset < limit {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return page, nil
		} else if err != nil {
			return page, err
		}
		if entry, ok := parse(line); ok {
			page.Entries = append(page.Entries, entry)
		}
		page.Next += int64(len(line))
	}
	page.More = true
	return page, nil
}

// All returns a whole boot log.
func (s Store) All(clusterID, instanceID string) ([]link.Entry, error) {
	page, err := s.Read(clusterID, instanceID, 0, link.MaxBootLogBytes)
	return page.Entries, err
}

// DeleteCluster deletes the boot logs of a cluster's instances.
func (s Store) DeleteCluster(clusterID string) error {
	return os.RemoveAll(filepath.Join(s.dir, clusterID))
}

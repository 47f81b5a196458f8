// Package bootlog keeps a copy of each node's journal, so that its boots can
// be read after it has gone.
//
// A copy is the journal's own bytes, in DIR/CLUSTER/INSTANCE.jsonl. Its size is
// thus the offset from which a node must send, whatever was cut short before.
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

// Store is the folder of all copies. The ids given to it are Muster's own, never users' text.
type Store struct {
	dir       string
	sensitive *mask.Set
}

// New returns the store in a folder. What is read from it lacks the values of a set, which may be nil.
func New(dir string, sensitive *mask.Set) Store { return Store{dir, sensitive} }

func (s Store) path(clusterID, instanceID string) string {
	return filepath.Join(s.dir, clusterID, instanceID+".jsonl")
}

// Copy takes a journal as it arrives. Only one may be open for an instance.
type Copy struct {
	file *os.File
	size int64
	heed func(link.Entry) error
	// partial is the start of a line whose end has not arrived.
	partial []byte
}

// maxLineBytes is far more than an agent puts in one entry.
const maxLineBytes = 1 << 20

// ErrFull means that a node has sent more than is kept of one.
var ErrFull = errors.New("the node's journal has passed its limit")

// Open begins or continues a copy. Heed is called before each entry is stored,
// so a crash may have it see one twice, but never miss one.
func (s Store) Open(clusterID, instanceID string, heed func(link.Entry) error) (*Copy, error) {
	path := s.path(clusterID, instanceID)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	return &Copy{file: file, size: size, heed: heed}, err
}

// Offset is how much of the journal the copy has.
func (c *Copy) Offset() int64 { return c.size }

// Close closes the copy.
func (c *Copy) Close() error { return c.file.Close() }

func (c *Copy) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		c.partial = append(c.partial, piece...)
		if len(c.partial) > maxLineBytes || c.size+int64(len(c.partial)) > link.MaxJournalBytes {
			return 0, ErrFull
		}
		if piece[len(piece)-1] != '\n' {
			break
		}
		if entry, ok := parse(c.partial); ok {
			if err := c.heed(entry); err != nil {
				return 0, err
			}
		}
		n, err := c.file.Write(c.partial)
		if c.size, c.partial = c.size+int64(n), nil; err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// parse passes over what is not an entry: a node's root can write anything to its journal.
func parse(line []byte) (entry link.Entry, ok bool) {
	err := json.Unmarshal(line, &entry)
	return entry, err == nil
}

// Page is a part of a journal.
type Page struct {
	Entries []link.Entry
	// Next is the offset of what follows, and More says whether that is there already.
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
	lines := bufio.NewReader(io.NewSectionReader(file, offset, link.MaxJournalBytes))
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

// All returns a whole journal.
func (s Store) All(clusterID, instanceID string) ([]link.Entry, error) {
	page, err := s.Read(clusterID, instanceID, 0, link.MaxJournalBytes)
	return page.Entries, err
}

// DeleteCluster deletes the journals of a cluster's instances.
func (s Store) DeleteCluster(clusterID string) error {
	return os.RemoveAll(filepath.Join(s.dir, clusterID))
}

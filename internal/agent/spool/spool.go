// Package spool keeps a controller's logs until the server has them.
//
// A spool is a folder of segments, NUMBER.jsonl, whose numbers only rise. Only
// the highest is ever written to, so a position stays good through rotation,
// restarts and a new controller on the same volume.
package spool

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Dir is a spool's folder.
type Dir string

const (
	suffix    = ".jsonl"
	pageBytes = 1 << 20
)

func (d Dir) path(segment int64) string {
	return filepath.Join(string(d), strconv.FormatInt(segment, 10)+suffix)
}

// segments returns their numbers in order.
func (d Dir) segments() ([]int64, error) {
	entries, err := os.ReadDir(string(d))
	var numbers []int64
	for _, entry := range entries {
		if n, err := strconv.ParseInt(strings.TrimSuffix(entry.Name(), suffix), 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// Read returns the page at a position. It deletes nothing: a server that is
// restored from a backup reads again from an earlier one.
func (d Dir) Read(from link.SpoolPosition) (link.SpoolPage, error) {
	page := link.SpoolPage{Next: from}
	// The list comes first: a segment that had a successor then is complete.
	segments, err := d.segments()
	if err != nil || len(segments) == 0 {
		return page, err
	}
	at, found := slices.BinarySearch(segments, from.Segment)
	if at == len(segments) { // the volume is from an older backup, and has nothing new yet
		return page, nil
	}
	if !found {
		page.Next, page.Dropped = link.SpoolPosition{Segment: segments[at]}, from.Segment != 0
	}
	text, err := readAt(d.path(page.Next.Segment), page.Next.Offset)
	if err != nil {
		return page, err
	}
	page.Lines = text[:bytes.LastIndexByte(text, '\n')+1]
	page.Next.Offset += int64(len(page.Lines))
	switch {
	case len(text) == pageBytes:
		page.More = true
		if len(page.Lines) == 0 { // no record is so long
			page.Next.Offset += pageBytes
		}
	case at+1 < len(segments):
		page.Next, page.More = link.SpoolPosition{Segment: segments[at+1]}, true
	}
	return page, nil
}

// Since returns the lines of the segments that have been written to since a time. The first lines may be older.
func (d Dir) Since(since time.Time) (lines []byte, err error) {
	segments, err := d.segments()
	for _, segment := range segments {
		if info, statErr := os.Stat(d.path(segment)); statErr == nil && !info.ModTime().Before(since) {
			text, readErr := os.ReadFile(d.path(segment))
			lines, err = append(lines, text...), errors.Join(err, readErr)
		}
	}
	return lines, err
}

func readAt(path string, offset int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.NewSectionReader(file, offset, pageBytes))
}

// Trim deletes the oldest segments that do not fit in a size, whether or not the server has them.
func (d Dir) Trim(maxBytes int64) error {
	const blockBytes = 4 << 10 // the least that a file takes
	segments, err := d.segments()
	for i, segment := range slices.Backward(segments) {
		if info, statErr := os.Stat(d.path(segment)); statErr == nil {
			maxBytes -= max(info.Size(), blockBytes)
			if maxBytes < 0 && i < len(segments)-1 {
				err = errors.Join(err, os.Remove(d.path(segment)))
			}
		}
	}
	return err
}

// Writer is a spool's one writer, for one goroutine at a time.
type Writer struct {
	Dir          Dir
	SegmentBytes int

	file    *os.File
	written int
}

// Append adds a record, which has no line end. It is framed by two, so that what
// a full disk leaves of one record cannot spoil the next.
func (w *Writer) Append(record []byte) error {
	if w.file == nil || w.written >= w.SegmentBytes {
		if err := w.beginSegment(); err != nil {
			return err
		}
	}
	n, err := w.file.Write(slices.Concat([]byte("\n"), record, []byte("\n")))
	w.written += n
	return err
}

// beginSegment numbers it by the clock, so that a volume that was lost or put
// back from a backup does not reuse a position that the server has passed.
func (w *Writer) beginSegment() error {
	if w.file != nil {
		_ = w.file.Close() // each write has been checked
	}
	w.file, w.written = nil, 0
	segments, err := w.Dir.segments()
	if err != nil {
		return err
	}
	number := time.Now().Unix()
	if len(segments) > 0 {
		number = max(number, segments[len(segments)-1]+1)
	}
	w.file, err = os.OpenFile(w.Dir.path(number), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	return err
}

// Package backup writes a running installation into one archive, and puts it back.
//
// The archive is a ZIP file. Its folder "home" is the state folder, "slurm" has
// what each cluster's controller keeps, and manifest.json lists every other
// entry with its digest.
package backup

import (
	"archive/zip"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/server/statedir"
)

// format goes up with any change that an older Muster would misread. Members may be added without.
const format = 1

const (
	manifestName   = "manifest.json"
	stateDirPrefix = "home/"
	slurmPrefix    = "slurm/"
	// Each cluster has these two entries, in a folder named by its id.
	stateName      = "state.tar"
	accountingName = "accounting.sql"

	// maxManifestBytes is room for about a million files.
	maxManifestBytes = 256 << 20
)

// Summary says what a backup is of.
type Summary struct {
	Format        int              `json:"format"`
	MusterVersion string           `json:"musterVersion"`
	CreatedAt     time.Time        `json:"createdAt"`
	Clusters      []Cluster        `json:"clusters"`
	Missing       []MissingCluster `json:"missing,omitempty"`
}

// MissingCluster is a cluster that is in a backup without its controller's state.
type MissingCluster struct {
	Cluster
	Reason string `json:"reason"`
}

// Cluster is a cluster whose controller's state is in a backup.
type Cluster struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Region string `json:"region"`
}

type manifest struct {
	Summary
	// Digests has the SHA-256 of each entry, by name.
	Digests map[string]string `json:"digests"`
}

// Archive is an open backup that has been read through and found whole.
type Archive struct {
	Summary
	file    *os.File
	entries []*zip.File
	digests map[string]string
	// bytes is the size of the entries once unpacked.
	bytes uint64
}

// Open reads all of a backup, and refuses one that is damaged, is from a newer
// Muster, or has anything that Muster would not have put there.
func Open(ctx context.Context, name string) (*Archive, error) {
	// Opening a pipe would wait for ever.
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file; name one that `muster backup` wrote", name)
	}
	a := &Archive{}
	if a.file, err = os.Open(name); err != nil {
		return nil, err
	}
	if err := a.read(ctx, info.Size()); err != nil {
		_ = a.Close() // it was only read
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("%s %w", name, err))
	}
	return a, nil
}

// Close closes the file.
func (a *Archive) Close() error { return a.file.Close() }

func damaged(format string, args ...any) error {
	return fmt.Errorf("is damaged or is no Muster backup: "+format+"; use another copy", args...)
}

func (a *Archive) read(ctx context.Context, size int64) error {
	reader, err := zip.NewReader(a.file, size)
	if err != nil {
		return damaged("it has no list of contents at its end, and may have been cut short")
	}
	if err := a.readManifest(reader); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, entry := range reader.File {
		if entry.Name == manifestName || a.isAbandoned(entry.Name) {
			continue
		}
		if !a.mayHold(entry.Name) || !entry.Mode().IsRegular() || seen[entry.Name] || a.digests[entry.Name] == "" {
			return damaged("it has the entry %.200q, which Muster does not write", entry.Name)
		}
		seen[entry.Name], a.entries = true, append(a.entries, entry)
	}
	required := []string{stateDirPrefix + statedir.StoreName}
	for _, c := range a.Clusters {
		required = append(required, slurmPrefix+c.ID+"/"+stateName, slurmPrefix+c.ID+"/"+accountingName)
	}
	for name := range a.digests {
		if !a.isAbandoned(name) {
			required = append(required, name)
		}
	}
	for _, name := range required {
		if !seen[name] {
			return damaged("it lacks %.200q", name)
		}
	}
	// Entries that share their bytes are how a small file unpacks to a huge one.
	var packed uint64
	for _, entry := range a.entries {
		packed += min(entry.CompressedSize64, uint64(size))
		if packed > uint64(size) {
			return damaged("its entries overlap")
		}
	}
	for _, entry := range a.entries {
		if err := a.copyEntry(ctx, io.Discard, entry); err != nil {
			return damaged("%.200q: %v", entry.Name, err)
		}
		a.bytes += entry.UncompressedSize64
	}
	return nil
}

func (a *Archive) readManifest(reader *zip.Reader) error {
	file, err := reader.Open(manifestName)
	if err != nil {
		return damaged("it has no %s", manifestName)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxManifestBytes))
	if err != nil {
		return damaged("%s: %v", manifestName, err)
	}
	// A newer format's other members may not fit, so its number is looked at before the error.
	var m manifest
	err = json.Unmarshal(text, &m)
	if m.Format > format {
		return newer(m.MusterVersion)
	} else if err != nil || m.Format != format {
		return damaged("its %s is not Muster's", manifestName)
	}
	a.Summary, a.digests = m.Summary, m.Digests
	return nil
}

func newer(version string) error {
	return fmt.Errorf("was written by a newer Muster (%.40q); restore it with that release or a later one", version)
}

// isAbandoned is true of what a controller sent before it failed, which is never read.
func (a *Archive) isAbandoned(name string) bool {
	return slices.ContainsFunc(a.Missing, func(c MissingCluster) bool { return path.Dir(name) == slurmPrefix+c.ID })
}

// mayHold is the only guard between an entry's name and the file system.
func (a *Archive) mayHold(name string) bool {
	if !fs.ValidPath(name) || strings.ContainsRune(name, 0) {
		return false
	}
	if rest, ok := strings.CutPrefix(name, stateDirPrefix); ok {
		top, _, _ := strings.Cut(rest, "/")
		return rest == statedir.StoreName || statedir.IsCopied(top)
	}
	for _, c := range a.Clusters {
		if path.Dir(name) == slurmPrefix+c.ID && !strings.Contains(c.ID, "/") {
			return path.Base(name) == stateName || path.Base(name) == accountingName
		}
	}
	return false
}

// copyEntry fails, after copying, unless the entry has its digest.
func (a *Archive) copyEntry(ctx context.Context, to io.Writer, entry *zip.File) error {
	content, err := entry.Open()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	// Closing it is how an interrupt ends a long copy.
	defer context.AfterFunc(ctx, func() { _ = a.file.Close() })()
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(to, hash), content); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if hex.EncodeToString(hash.Sum(nil)) != a.digests[entry.Name] {
		return errors.New("its content is not what was written")
	}
	return nil
}

package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/muster-hpc/muster/internal/lib/ids"
)

// Generation says how far a store has got. A copy of it in a file beside the
// store shows when the store has lost transactions, or has been swapped for another.
//
// The file is written only after the transaction is on disk. A crash can thus
// leave the file behind the store, which means nothing, but never ahead of it.
type Generation struct {
	// Lineage is random. It changes when a store is taken back in time on
	// purpose, as the numbers that follow have then been used before.
	Lineage string
	// Number counts the transactions that wrote.
	Number int64
}

// generationFormat has a fixed length, so that one small write replaces the
// file's content, in one step and even on a full disk.
const generationFormat = "%16s %019d\n"

// Includes reports whether a store at g has all that it had at an earlier generation.
func (g Generation) Includes(earlier Generation) bool {
	return g.Lineage == earlier.Lineage && g.Number >= earlier.Number
}

// RecordedGeneration reads the file that RecordGenerationIn names. It returns nil
// if there is none, or if a power cut has left it without content.
func RecordedGeneration(path string) (*Generation, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var g Generation
	if fields, _ := fmt.Sscanf(string(text), "%s %d\n", &g.Lineage, &g.Number); fields < 2 {
		return nil, nil
	}
	return &g, nil
}

// RecordGenerationIn has each later transaction note the store's generation in a file.
func (db *DB) RecordGenerationIn(path string) {
	db.writer.committing.Lock()
	defer db.writer.committing.Unlock()
	db.writer.generationFile = generationFile{path: path}
}

// BeginLineage makes the store one that no earlier record of a generation describes.
func BeginLineage(tx *Tx) error {
	return tx.exec(`UPDATE generation SET lineage = ? WHERE seq = 1`, ids.Hex(16))
}

func (tx *Tx) nextGeneration() (g Generation, err error) {
	statement, err := tx.prepare(`UPDATE generation SET number = number + 1 WHERE seq = 1 RETURNING lineage, number`)
	if err != nil {
		return g, err
	}
	err = statement.QueryRowContext(tx.ctx).Scan(&g.Lineage, &g.Number)
	return g, err
}

// generationFile is where generations are recorded, if it has a path.
type generationFile struct {
	path string
	// syncedLineage is the lineage that the file is known to have on disk.
	syncedLineage string
}

func (f *generationFile) write(g Generation) error {
	if f.path == "" {
		return nil
	}
	file, err := os.OpenFile(f.path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, generationFormat, g.Lineage, g.Number)
	// After a power cut an old number does no harm, but an old lineage would stop the next start.
	if err == nil && g.Lineage != f.syncedLineage {
		err = file.Sync()
	}
	if err == nil {
		f.syncedLineage = g.Lineage
	}
	return errors.Join(err, file.Close())
}

package history

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// How long things are kept.
const (
	historyLasts = 400 * 24 * time.Hour
	// A deleted cluster's logs last as long as any cluster's series.
	seriesLasts = 7 * 24 * time.Hour
)

// book is a cluster that there is or was.
type book struct {
	ClusterID string    `json:"clusterId"`
	Name      string    `json:"name"`
	Region    string    `json:"region"`
	DeletedAt time.Time `json:"deletedAt,omitzero"`
	// Read is how far the controller's spools have been stored.
	Read map[link.Spool]link.SpoolPosition `json:"read"`
}

// A book has a name, which is its id, only while its cluster exists.
var books = store.Table[book]{Name: "ledger_books", Key: func(b *book) store.Key {
	key := store.Key{ID: b.ClusterID}
	if b.DeletedAt.IsZero() {
		key.Name = b.ClusterID
	}
	return key
}}

// keepBooks opens a book for each new cluster, and closes that of each that has gone.
func keepBooks(tx *store.Tx, families map[string]cluster.Family, now time.Time) error {
	open, err := books.ListNamed(tx, "")
	known := map[string]bool{}
	for _, b := range open {
		known[b.ClusterID] = true
		if _, exists := families[b.ClusterID]; !exists {
			b.DeletedAt = now
			err = errors.Join(err, books.Put(tx, b), closeRuns(tx, b.ClusterID, nil, now))
		}
	}
	for id, f := range families {
		if !known[id] && err == nil {
			err = books.Put(tx, &book{ClusterID: id, Name: f.Cluster.Name, Region: f.Cluster.Region, Read: map[link.Spool]link.SpoolPosition{}})
		}
	}
	return err
}

// FindDeleted returns the id of the last deleted cluster that had a name or an
// id, in the given region if there is one there. It returns "" if there is none.
func (l *Recorder) FindDeleted(ctx context.Context, region, identifier string) (string, error) {
	all, err := l.books(ctx, identifier)
	if fault.Is(err, fault.KindNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	for _, b := range slices.Backward(all) {
		if b.Region == region {
			return b.ClusterID, nil
		}
	}
	return all[len(all)-1].ClusterID, nil
}

// books returns those with a name or an id, or with neither all of them, oldest first.
func (l *Recorder) books(ctx context.Context, identifier string) ([]*book, error) {
	all, err := store.Read(ctx, l.options.DB, books.All)
	if err != nil || identifier == "" {
		return all, err
	}
	var names []string
	all = slices.DeleteFunc(all, func(b *book) bool {
		names = append(names, b.Name)
		return b.Name != identifier && b.ClusterID != identifier
	})
	if len(all) == 0 {
		return nil, fault.NotFound(fault.Resource{Type: string(cluster.KindCluster), ID: identifier},
			"there is and was no cluster %q%s; `muster cost` lists them", identifier, fault.Suggest(identifier, names))
	}
	return all, nil
}

func (l *Recorder) prune(ctx context.Context) error {
	all, err := l.books(ctx, "")
	for _, b := range all {
		err = errors.Join(err, l.options.DB.Update(ctx, func(tx *store.Tx) error { return b.prune(tx, time.Now()) }))
	}
	return err
}

func (b *book) prune(tx *store.Tx, now time.Time) error {
	id, oldest := b.ClusterID, now.Add(-historyLasts)
	err := errors.Join(leases.DeleteBefore(tx, id, oldest), samples.DeleteBefore(tx, id, now.Add(-seriesLasts)))
	// An instance that is kept has all its jobs kept, or their time would turn into idle time.
	first, firstErr := leases.During(tx, id, oldest, oldest)
	for _, lease := range first {
		if lease.LaunchedAt.Before(oldest) {
			oldest = lease.LaunchedAt
		}
	}
	err = errors.Join(err, firstErr, runs.DeleteBefore(tx, id, oldest))
	if b.DeletedAt.IsZero() || now.Sub(b.DeletedAt) < seriesLasts {
		return err
	}
	for _, kind := range LogTypes {
		err = errors.Join(err, kind.of(id).Delete(tx))
	}
	if now.Sub(b.DeletedAt) > historyLasts {
		err = errors.Join(err, books.Delete(tx, id), spendings.DeleteScope(tx, id))
	}
	return err
}

package s3

import (
	"context"
	"encoding/hex"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Query selects a page of a listing, which is in the order of the keys' bytes.
type Query struct {
	Prefix string
	// Delimiter, if set, rolls up the keys that have it after Prefix into folders.
	Delimiter string
	After     Marker
	// Limit is the most entries, items and folders together. MaxPage caps it.
	Limit int
}

// Marker is a place in a listing: after a key or a folder or, if ID is set,
// after that version or upload of the key.
type Marker struct{ Key, ID string }

// Page is a part of a listing.
type Page[T any] struct {
	Items   []*T
	Folders []string
	// Next is where the following page starts, and zero if there is none.
	Next Marker
}

// List lists the objects that are not deleted or replaced.
func (s *Store) List(ctx context.Context, bucket string, q Query) (Page[Object], error) {
	l := lister[Object]{table: current, marker: func(o *Object) Marker { return Marker{Key: o.Key} }}
	if byKey, builtIn := s.options.BuiltIn(bucket); builtIn {
		return l.walk(q, pastKey(q.After.Key), s.scanBuiltIn(bucket, byKey, l.name))
	}
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (Page[Object], error) {
		return l.list(tx, bucket, q, pastKey(q.After.Key))
	})
}

// ListVersions lists versions and delete markers, each key's newest first.
func (s *Store) ListVersions(ctx context.Context, bucket string, q Query) (Page[Object], error) {
	if _, builtIn := s.options.BuiltIn(bucket); builtIn {
		return s.List(ctx, bucket, q)
	}
	l := lister[Object]{table: versions, marker: func(o *Object) Marker { return Marker{o.Key, o.VersionID} }}
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (page Page[Object], err error) {
		after, err := pastVersion(tx, bucket, q.After)
		if err != nil {
			return page, err
		}
		if page, err = l.list(tx, bucket, q, after); err != nil || len(page.Items) == 0 {
			return page, err
		}
		first, err := newest(tx, bucket, page.Items[0].Key)
		if err != nil {
			return page, err
		}
		for i, o := range page.Items {
			o.Latest = i == 0 && o.Order == first.Order || i > 0 && o.Key != page.Items[i-1].Key
		}
		return page, nil
	})
}

func pastVersion(tx *store.Tx, bucket string, m Marker) (string, error) {
	switch m.ID {
	case "":
		return pastKey(m.Key), nil
	case NullVersion:
		null, err := versions.Get(tx, versionRowID(bucket, m.Key, m.ID))
		if null == nil { // its place is lost, and it is better to repeat a version than to miss one
			return placeOf(m.Key), err
		}
		return versionName(m.Key, null.Order), nil
	}
	order, err := orderOf(m.ID)
	if err != nil {
		return "", fault.Invalid("VersionIdMarker", "%.100q is not a version id; pass the last reply's marker, or none", m.ID)
	}
	return versionName(m.Key, order), nil
}

// ListUploads lists unfinished multipart uploads, each key's oldest first.
func (s *Store) ListUploads(ctx context.Context, bucket string, q Query) (Page[Upload], error) {
	if _, builtIn := s.options.BuiltIn(bucket); builtIn {
		return Page[Upload]{}, nil
	}
	after := pastKey(q.After.Key)
	if q.After.ID != "" {
		after = placeOf(q.After.Key) + q.After.ID
	}
	l := lister[Upload]{table: uploads, marker: func(u *Upload) Marker { return Marker{u.Key, u.ID} }}
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (Page[Upload], error) { return l.list(tx, bucket, q, after) })
}

// These are places among rows' names (see placeOf): before every key with a
// prefix, after every row of a key, and after every key with a prefix.
func startOf(prefix string) string    { return hex.EncodeToString([]byte(prefix)) }
func pastKey(key string) string       { return startOf(key) + "!" }
func pastPrefix(prefix string) string { return startOf(prefix) + "g" }

// scanRows is small because a folder makes a listing skip the rest of what it has read.
const scanRows = 50

// scan returns some of the rows whose names follow the given one, and none at the end.
type scan[T any] func(after string) ([]*T, error)

type lister[T any] struct {
	table  store.Table[T]
	marker func(*T) Marker
}

func (l lister[T]) name(row *T) string { return l.table.Key(row).Name }

func (l lister[T]) list(tx *store.Tx, bucket string, q Query, after string) (Page[T], error) {
	if _, err := getBucket(tx, bucket); err != nil {
		return Page[T]{}, err
	}
	return l.walk(q, after, func(after string) ([]*T, error) { return l.table.After(tx, bucket, after, scanRows) })
}

func (l lister[T]) walk(q Query, after string, next scan[T]) (page Page[T], err error) {
	after = max(after, startOf(q.Prefix))
	if folder := q.folderOf(q.After.Key); folder != "" {
		after = pastPrefix(folder)
	}
	var last Marker
	for {
		rows, err := next(after)
		if err != nil || len(rows) == 0 {
			return page, err
		}
		for _, row := range rows {
			at := l.marker(row)
			switch folder := q.folderOf(at.Key); {
			case l.name(row) <= after: // it is in the last folder
			case !strings.HasPrefix(at.Key, q.Prefix):
				return page, nil
			case len(page.Items)+len(page.Folders) >= min(q.Limit, MaxPage):
				page.Next = last
				return page, nil
			case folder != "":
				page.Folders, last, after = append(page.Folders, folder), Marker{Key: folder}, pastPrefix(folder)
			default:
				page.Items, last, after = append(page.Items, row), at, l.name(row)
			}
		}
	}
}

// folderOf returns the folder into which a key is rolled up, or "".
func (q Query) folderOf(key string) string {
	rest, within := strings.CutPrefix(key, q.Prefix)
	name, _, found := strings.Cut(rest, q.Delimiter)
	if !within || !found || q.Delimiter == "" {
		return ""
	}
	return q.Prefix + name + q.Delimiter
}

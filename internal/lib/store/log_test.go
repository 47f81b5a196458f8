package store

import (
	"fmt"
	"path/filepath"
	"testing"
)

func TestLogDropsItsOldestAndKeepsPositions(t *testing.T) {
	db, err := Open(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	log, other := Log{"a", 6}, Log{"b", 6}
	err = db.Update(t.Context(), func(tx *Tx) error {
		for n := 10; n < 15; n++ {
			if err := log.Append(tx, fmt.Append(nil, n)); err != nil {
				return err
			}
		}
		if err := other.Append(tx, []byte("xx")); err != nil {
			return err
		}
		lastTwo, err := log.Tail(tx, 2)
		for query, want := range map[[2]int64]string{
			{2, 100}: "[12 13 14] 10 false true", {4, 3}: "[12 13] 8 true false", {lastTwo, 100}: "[13 14] 10 false false", {10, 100}: "[] 10 false false",
		} {
			page, err := log.Read(tx, query[0], query[1])
			if got := fmt.Sprintf("%s %d %t %t", page.Records, page.Next, page.More, page.Dropped); got != want || err != nil {
				t.Errorf("from and limit %v: got %s, %v; want %s", query, got, err, want)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

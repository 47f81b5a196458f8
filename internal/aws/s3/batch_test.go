package s3_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/s3"
)

func TestABatchStoresNothingUntilItIsCommitted(t *testing.T) {
	f := open(t)
	f.put("0", "old")
	const count = 250 // several transactions
	fill := func() *s3.Batch {
		batch := apitest.Call(f.NewBatch(t.Context(), bucket)).OK(t)
		for i := range count {
			must(t, batch.Add(fmt.Sprint(i), s3.Bytes([]byte("new"))))
		}
		return batch
	}
	expect := func(want int) {
		t.Helper()
		page := apitest.Call(f.List(t.Context(), bucket, s3.Query{Limit: s3.MaxPage})).OK(t)
		files := apitest.Call(os.ReadDir(f.options.Dir)).OK(t)
		if len(page.Items) != want || len(files) != want {
			t.Fatalf("there are %d objects and %d files, want %d of each", len(page.Items), len(files), want)
		}
	}

	fill().Discard()
	expect(1)
	batch := fill()
	must(t, batch.Commit(t.Context()))
	batch.Discard()
	expect(count)
}

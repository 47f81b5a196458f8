package history

import (
	"fmt"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/slurm"
)

// BenchmarkHistory asks about a cluster that has run a job a minute, five on each instance.
func BenchmarkHistory(b *testing.B) {
	for _, jobs := range []int{2000, 20_000} {
		w, end := newWorld(b), 60*jobs
		var records [][]byte
		for batch := 0; batch < jobs; batch += 500 {
			var instances []*cluster.Instance
			var ended []slurm.Completion
			for i := batch; i < batch+500; i++ {
				if i%5 == 0 {
					instances = append(instances, instance("n-1", 60*i, 60*(i+5)))
				}
				done := completion(i+1, 0, "COMPLETED", "n-1", 4, 60*i+15, 60*i+55)
				ended, records = append(ended, done), append(records, encode(done))
			}
			w.save(instances...)
			w.complete(ended...)
		}
		w.update(func(tx *store.Tx) error { return JobLog.of("pcs_c").Append(tx, records...) })

		run := func(name string, want int, count func() (int, error)) {
			b.Run(fmt.Sprintf("%s/jobs=%d", name, jobs), func(b *testing.B) {
				for b.Loop() {
					if got, err := count(); got != want || err != nil {
						b.Fatalf("got %d, %v; want %d", got, err, want)
					}
				}
			})
		}
		rowsSince := func(from int) (int, error) {
			s := newReportBuilder(ByJob)
			err := w.options.DB.View(b.Context(), func(tx *store.Tx) error {
				return s.addCluster(tx, &clusterHistory{ClusterID: "pcs_c"}, cost.Span{From: second(from), To: second(end)})
			})
			return len(s.report(0).Rows), err
		}
		run("all", jobs+1, func() (int, error) { return rowsSince(0) })
		run("day", 24*60+1, func() (int, error) { return rowsSince(end - 24*60*60) })
		run("log", 100, func() (int, error) {
			page, err := store.Read(b.Context(), w.options.DB, func(tx *store.Tx) (store.LogPage, error) {
				from, err := JobLog.of("pcs_c").Tail(tx, 100)
				if err != nil {
					return store.LogPage{}, err
				}
				return JobLog.of("pcs_c").Read(tx, from, logPageBytes)
			})
			return len(page.Records), err
		})
	}
}

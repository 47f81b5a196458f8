package history

import (
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cost"
)

// endsPerPage is about how many runs, and how many leases, end in one page.
const endsPerPage = 2000

// page is a part of a period, with the leases and runs that touch it.
type page struct {
	cost.Span
	leases []*lease
	runs   []*run
}

// eachPage divides a period so that memory does not grow with its length. It goes
// from the end backwards, as the history is indexed by ends, and so reads each record once.
func eachPage(tx *store.Tx, clusterID string, period cost.Span, ends int, visit func(page)) error {
	p := page{Span: period}
	for readFrom := (time.Time{}); ; readFrom, p.To = p.From, p.From {
		byLeases, leasesErr := leases.NthEndBefore(tx, clusterID, p.To, ends)
		byRuns, runsErr := runs.NthEndBefore(tx, clusterID, p.To, ends)
		p.From = slices.MaxFunc([]time.Time{period.From, byLeases, byRuns}, time.Time.Compare)
		leased, leasedErr := leases.Ending(tx, clusterID, period.To, p.From, readFrom)
		ran, ranErr := runs.Ending(tx, clusterID, period.To, p.From, readFrom)
		if err := errors.Join(leasesErr, runsErr, leasedErr, ranErr); err != nil {
			return err
		}
		p.leases, p.runs = append(p.leases, leased...), append(p.runs, ran...)
		if visit(p); p.From.Equal(period.From) {
			return nil
		}
		p.leases = slices.DeleteFunc(p.leases, func(l *lease) bool { return !l.LaunchedAt.Before(p.From) })
		p.runs = slices.DeleteFunc(p.runs, func(r *run) bool { return !r.StartedAt.Before(p.From) })
	}
}

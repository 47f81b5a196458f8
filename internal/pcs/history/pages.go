package history

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cost"
)

// endsPerPage is about how many job runs, and how many instances, end in one page.
const endsPerPage = 2000

// page is a part of a period, with the instances and job runs that overlap it.
type page struct {
	cost.Span
	usages []*instanceUsage
	runs   []*jobRun
}

// eachPage divides a period into pages, so that a report's memory does not grow with the period's length.
//
// Records are indexed by their ends. Going from the period's end backwards therefore reads each
// record once: with the page in which it ends, from where it is carried back until its beginning.
func eachPage(tx *store.Tx, clusterID string, period cost.Span, ends int, visit func(page)) error {
	p := page{Span: period}
	// Records that end at readFrom or later have been read. It is zero for the first page, which also reads those still open.
	var readFrom time.Time
	for {
		var err error
		p.From, err = pageStart(tx, clusterID, cost.Span{From: period.From, To: p.To}, ends)
		if err != nil {
			return err
		}
		usages, err := instanceUsages.Ending(tx, clusterID, period.To, p.From, readFrom)
		if err != nil {
			return err
		}
		runs, err := jobRuns.Ending(tx, clusterID, period.To, p.From, readFrom)
		if err != nil {
			return err
		}
		p.usages = append(p.usages, usages...)
		p.runs = append(p.runs, runs...)

		visit(p)
		if p.From.Equal(period.From) {
			return nil
		}

		// Carry back only what began before this page.
		p.usages = slices.DeleteFunc(p.usages, func(u *instanceUsage) bool { return !u.LaunchedAt.Before(p.From) })
		p.runs = slices.DeleteFunc(p.runs, func(run *jobRun) bool { return !run.StartedAt.Before(p.From) })
		readFrom = p.From
		p.To = p.From
	}
}

// pageStart returns where the last page of a period begins, if about so many instances and as many runs may end in it.
func pageStart(tx *store.Tx, clusterID string, period cost.Span, ends int) (time.Time, error) {
	byInstances, err := instanceUsages.NthEndBefore(tx, clusterID, period.To, ends)
	if err != nil {
		return time.Time{}, err
	}
	byRuns, err := jobRuns.NthEndBefore(tx, clusterID, period.To, ends)
	if err != nil {
		return time.Time{}, err
	}
	return slices.MaxFunc([]time.Time{period.From, byInstances, byRuns}, time.Time.Compare), nil
}

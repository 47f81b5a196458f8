package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cost"
)

// CostQuery selects a CostReport.
type CostQuery struct {
	// Cluster is an id, or a name for every cluster that has had it. Empty means all.
	Cluster string
	By      Dimension
	// Until is now if it is zero or later.
	Since, Until time.Time
	// Limit is 0 for every row.
	Limit int
}

func (q CostQuery) check() error {
	switch {
	case q.Limit < 0:
		return fault.Invalid("limit", "must be 0, for every row, or more, not %d", q.Limit)
	case q.Since.After(time.Now()):
		return fault.Invalid("since", "%s is still to come; give an earlier time", q.Since.Format(time.RFC3339))
	case !q.Until.IsZero() && !q.Since.Before(q.Until):
		return fault.Invalid("until", "%s must come after since, %s", q.Until.Format(time.RFC3339), q.Since.Format(time.RFC3339))
	}
	var bad fault.List
	fault.OneOf(&bad, "by", q.By, Dimensions...)
	return bad.Err()
}

// Costs reports on a period, once the ledger has caught up with the clusters in it.
func (l *Recorder) Costs(ctx context.Context, query CostQuery) (CostReport, error) {
	if err := query.check(); err != nil {
		return CostReport{}, err
	}
	s := newSheet(query.By)
	if err := l.refresh(ctx); err != nil {
		s.notices = append(s.notices, fmt.Sprintf("The latest instances may be missing: %v.", err))
	}
	chosen, err := l.books(ctx, query.Cluster)
	if err != nil {
		return CostReport{}, err
	}
	var collectors []*collector
	for _, b := range chosen {
		collectors = append(collectors, l.collectors(b.ClusterID)...)
	}
	failures := l.catchUp(ctx, collectors, (*collector).readJobs)

	period := cost.Span{From: query.Since.UTC(), To: time.Now().UTC()}
	if !query.Until.IsZero() && query.Until.Before(period.To) {
		period.To = query.Until.UTC()
	}
	budgets := []Budget{}
	for _, b := range chosen {
		if err := l.options.DB.View(ctx, func(tx *store.Tx) error { return s.addCluster(tx, b, period) }); err != nil {
			return CostReport{}, err
		}
		l.withAccount(b.ClusterID, func(a *account) {
			budgets = append(budgets, a.budgets(a.Family, time.Now())...)
			if err := failures[b.ClusterID]; err != nil && len(a.live) > 0 {
				s.notices = append(s.notices, fmt.Sprintf("The latest jobs of %s may be missing, or taken to be still running: %v.", b.Name, err))
			}
		})
	}
	report := s.report(query.Limit)
	report.Since, report.Until, report.Budgets = period.From, period.To, budgets
	return report, nil
}

// sheet adds up a report.
type sheet struct {
	by      Dimension
	rows    map[Subject]*cost.Breakdown
	total   cost.Breakdown
	notices []string
	// unpriced and estimated are sets of instance types.
	unpriced, estimated map[string]bool
}

func newSheet(by Dimension) *sheet {
	return &sheet{by: by, rows: map[Subject]*cost.Breakdown{}, notices: []string{}, unpriced: map[string]bool{}, estimated: map[string]bool{}}
}

func (s *sheet) add(subject Subject, amounts cost.Breakdown) {
	if s.rows[subject] == nil {
		s.rows[subject] = &cost.Breakdown{}
	}
	s.rows[subject].Add(amounts)
	s.total.Add(amounts)
}

func (s *sheet) addCluster(tx *store.Tx, b *book, period cost.Span) error {
	owner := Subject{Cluster: b.Name, ClusterID: b.ClusterID}
	if s.by == ByCluster && b.DeletedAt.IsZero() {
		s.add(owner, cost.Breakdown{})
	}
	return eachPage(tx, b.ClusterID, period, endsPerPage, func(p page) { s.addPage(owner, p) })
}

func (s *sheet) addPage(owner Subject, p page) {
	runsOn := map[string][]*run{}
	for _, r := range p.runs {
		for _, id := range r.InstanceIDs {
			runsOn[id] = append(runsOn[id], r)
		}
	}
	for _, l := range p.leases {
		if l.has(launched) {
			s.addLease(owner, l, runsOn[l.InstanceID], p.Span)
		}
	}
}

func (s *sheet) addLease(owner Subject, l *lease, ran []*run, period cost.Span) {
	if l.PerHour == 0 {
		s.unpriced[l.Type] = true
	} else if l.Estimated {
		s.estimated[l.Type] = true
	}
	uses := make([]cost.Use, len(ran))
	for i, r := range ran {
		uses[i] = r.use(period.To)
	}
	split, shares := l.Split(period, uses)
	switch s.by {
	case ByInstance:
		owner.Group, owner.Node, owner.InstanceID = l.Group, l.Node, l.InstanceID
	case ByGroup:
		owner.Group = l.Group
	case ByQueue, ByUser, ByJob:
		for i, r := range ran {
			s.add(s.payer(owner, r), cost.Breakdown{Jobs: shares[i], Total: shares[i]})
		}
		owner.Overhead, split.Jobs, split.Total = true, 0, split.Total-split.Jobs
	}
	s.add(owner, split)
}

func (s *sheet) payer(subject Subject, r *run) Subject {
	switch s.by {
	case ByQueue:
		subject.Queue = r.Queue
	case ByUser:
		subject.User = r.User
	default:
		subject.Queue, subject.User, subject.JobID, subject.JobName = r.Queue, r.User, r.JobID, r.Name
	}
	return subject
}

func (s *sheet) report(limit int) CostReport {
	report := CostReport{By: s.by, Rows: make([]CostRow, 0, len(s.rows)), Total: s.total, Notices: s.notices}
	for subject, amounts := range s.rows {
		report.Rows = append(report.Rows, CostRow{subject, *amounts})
	}
	slices.SortFunc(report.Rows, func(a, b CostRow) int {
		if a.Total != b.Total {
			return cmp.Compare(b.Total, a.Total)
		}
		return cmp.Or(
			cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.ClusterID, b.ClusterID), cmp.Compare(a.JobID, b.JobID), cmp.Compare(a.Group, b.Group),
			cmp.Compare(a.InstanceID, b.InstanceID), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.User, b.User), cmp.Compare(a.JobName, b.JobName),
		)
	})
	if limit > 0 && len(report.Rows) > limit {
		report.Rows, report.Omitted = report.Rows[:limit], len(report.Rows)-limit
	}
	notice := func(format string, types map[string]bool) {
		if len(types) > 0 {
			report.Notices = append(report.Notices, fmt.Sprintf(format, strings.Join(slices.Sorted(maps.Keys(types)), ", ")))
		}
	}
	notice("Instances of %s had no price, so they count as free, also against budgets; set pricePerHour under instanceTypes in muster.yaml.", s.unpriced)
	notice("The Spot price of %s is an estimate; set spotPricePerHour under instanceTypes in muster.yaml.", s.estimated)
	return report
}

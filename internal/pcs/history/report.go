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

// Costs reports on a period, after it has read the latest jobs of the clusters concerned.
func (r *Recorder) Costs(ctx context.Context, query CostQuery) (CostReport, error) {
	if err := query.check(); err != nil {
		return CostReport{}, err
	}
	builder := newReportBuilder(query.By)
	if err := r.refresh(ctx); err != nil {
		builder.notices = append(builder.notices, fmt.Sprintf("The latest instances may be missing: %v.", err))
	}
	chosen, err := r.findClusters(ctx, query.Cluster)
	if err != nil {
		return CostReport{}, err
	}
	var collectors []*collector
	for _, h := range chosen {
		collectors = append(collectors, r.collectors(h.ClusterID)...)
	}
	failures := catchUp(ctx, collectors, (*collector).readJobs)

	period := cost.Span{From: query.Since.UTC(), To: time.Now().UTC()}
	if !query.Until.IsZero() && query.Until.Before(period.To) {
		period.To = query.Until.UTC()
	}
	budgets := []Budget{}
	for _, h := range chosen {
		err := r.options.DB.View(ctx, func(tx *store.Tx) error { return builder.addCluster(tx, h, period) })
		if err != nil {
			return CostReport{}, err
		}
		r.withCluster(h.ClusterID, func(lc *liveCluster) {
			budgets = append(budgets, lc.budgets(lc.Family, time.Now())...)
			if err := failures[h.ClusterID]; err != nil && len(lc.live) > 0 {
				notice := fmt.Sprintf("The latest jobs of %s may be missing, or taken to be still running: %v.", h.Name, err)
				builder.notices = append(builder.notices, notice)
			}
		})
	}
	report := builder.report(query.Limit)
	report.Since, report.Until, report.Budgets = period.From, period.To, budgets
	return report, nil
}

// reportBuilder adds up a report.
type reportBuilder struct {
	by      Dimension
	rows    map[Subject]*cost.Breakdown
	total   cost.Breakdown
	notices []string
	// unpriced and estimated are sets of instance types.
	unpriced, estimated map[string]bool
}

func newReportBuilder(by Dimension) *reportBuilder {
	return &reportBuilder{
		by: by, rows: map[Subject]*cost.Breakdown{}, notices: []string{},
		unpriced: map[string]bool{}, estimated: map[string]bool{},
	}
}

func (rb *reportBuilder) add(subject Subject, amounts cost.Breakdown) {
	if rb.rows[subject] == nil {
		rb.rows[subject] = &cost.Breakdown{}
	}
	rb.rows[subject].Add(amounts)
	rb.total.Add(amounts)
}

func (rb *reportBuilder) addCluster(tx *store.Tx, h *clusterHistory, period cost.Span) error {
	owner := Subject{Cluster: h.Name, ClusterID: h.ClusterID}
	// A cluster that exists has a row even if it has cost nothing.
	if rb.by == ByCluster && h.DeletedAt.IsZero() {
		rb.add(owner, cost.Breakdown{})
	}
	return eachPage(tx, h.ClusterID, period, endsPerPage, func(p page) { rb.addPage(owner, p) })
}

func (rb *reportBuilder) addPage(owner Subject, p page) {
	runsOn := map[string][]*jobRun{}
	for _, run := range p.runs {
		for _, id := range run.InstanceIDs {
			runsOn[id] = append(runsOn[id], run)
		}
	}
	for _, u := range p.usages {
		if u.hasLogged(launched) {
			rb.addInstance(owner, u, runsOn[u.InstanceID], p.Span)
		}
	}
}

// addInstance splits what an instance cost in a period between the report's rows.
func (rb *reportBuilder) addInstance(owner Subject, u *instanceUsage, ran []*jobRun, period cost.Span) {
	if u.PerHour == 0 {
		rb.unpriced[u.Type] = true
	} else if u.Estimated {
		rb.estimated[u.Type] = true
	}
	uses := make([]cost.Use, len(ran))
	for i, run := range ran {
		uses[i] = run.use(period.To)
	}
	split, shares := u.Split(period, uses)
	switch rb.by {
	case ByInstance:
		owner.Group, owner.Node, owner.InstanceID = u.Group, u.Node, u.InstanceID
	case ByGroup:
		owner.Group = u.Group
	case ByQueue, ByUser, ByJob:
		for i, run := range ran {
			rb.add(rb.payer(owner, run), cost.Breakdown{Jobs: shares[i], Total: shares[i]})
		}
		// What the jobs have not paid for goes into the cluster's row of boot and idle time.
		owner.Overhead = true
		split.Total -= split.Jobs
		split.Jobs = 0
	}
	rb.add(owner, split)
}

func (rb *reportBuilder) payer(subject Subject, run *jobRun) Subject {
	switch rb.by {
	case ByQueue:
		subject.Queue = run.Queue
	case ByUser:
		subject.User = run.User
	default:
		subject.Queue, subject.User, subject.JobID, subject.JobName = run.Queue, run.User, run.JobID, run.Name
	}
	return subject
}

func (rb *reportBuilder) report(limit int) CostReport {
	report := CostReport{By: rb.by, Rows: make([]CostRow, 0, len(rb.rows)), Total: rb.total, Notices: rb.notices}
	for subject, amounts := range rb.rows {
		report.Rows = append(report.Rows, CostRow{subject, *amounts})
	}
	slices.SortFunc(report.Rows, func(a, b CostRow) int {
		if a.Total != b.Total {
			return cmp.Compare(b.Total, a.Total)
		}
		return cmp.Or(
			cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.ClusterID, b.ClusterID), cmp.Compare(a.JobID, b.JobID),
			cmp.Compare(a.Group, b.Group), cmp.Compare(a.InstanceID, b.InstanceID),
			cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.User, b.User), cmp.Compare(a.JobName, b.JobName),
		)
	})
	if limit > 0 && len(report.Rows) > limit {
		report.Omitted = len(report.Rows) - limit
		report.Rows = report.Rows[:limit]
	}
	notice := func(format string, types map[string]bool) {
		if len(types) > 0 {
			report.Notices = append(report.Notices, fmt.Sprintf(format, strings.Join(slices.Sorted(maps.Keys(types)), ", ")))
		}
	}
	notice("Instances of %s had no price, so they count as free, also against budgets; "+
		"set pricePerHour under instanceTypes in muster.yaml.", rb.unpriced)
	notice("The Spot price of %s is an estimate; set spotPricePerHour under instanceTypes in muster.yaml.", rb.estimated)
	return report
}

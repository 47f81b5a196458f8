package console

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/pcs/history"
)

type costsKey = client.CostsRequest

// costsLife is how long a report serves every page that wants it. Each is a pass over the history.
const costsLife = 5 * time.Second

// costsOf takes "" for all clusters, a zero time for all the history, and 0 for all rows.
func (v visit) costsOf(clusterID string, by history.Dimension, since time.Time, limit int) (history.CostReport, error) {
	request := client.CostsRequest{Cluster: clusterID, By: by, Limit: limit}
	if !since.IsZero() {
		request.Since = since.UTC().Format(time.RFC3339)
	}
	if report, known := v.console.costs.get(request); known {
		return report, nil
	}
	began := time.Now()
	report, err := ask(v, client.GetCosts, request)
	if err == nil {
		v.console.costs.put(request, report, max(costsLife, 10*time.Since(began)))
	}
	return report, err
}

func startOfMonth() time.Time {
	year, month, _ := time.Now().UTC().Date()
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}

func (v visit) thisMonth(clusterID string) (history.CostReport, error) {
	return v.costsOf(clusterID, history.ByCluster, startOfMonth(), 0)
}

func spentBy(report history.CostReport, clusterID string) (spent cost.Money) {
	for _, row := range report.Rows {
		if row.ClusterID == clusterID {
			spent += row.Total
		}
	}
	return spent
}

// mostCostRows is how many of the dearest rows the page goes through.
const mostCostRows = 1000

func (v visit) costs() (page, error) {
	now := time.Now().Truncate(time.Minute)
	since, known := map[string]time.Time{
		"": startOfMonth(), "day": now.Add(-24 * time.Hour), "week": now.Add(-7 * 24 * time.Hour), "all": {},
	}[v.query("period")]
	if !known {
		return page{}, refusal(http.StatusBadRequest, "the period must be day, week or all, not %.40q", v.query("period"))
	}
	report, err := v.costsOf(v.query("cluster"), history.Dimension(cmp.Or(v.query("by"), string(history.ByCluster))), since, mostCostRows)
	return page{title: "Costs", section: sectionCosts, body: costsPage(v, report), refresh: slowRefresh}, err
}

// subjectOf names a row, and says where more is to be seen of it, if anywhere.
func subjectOf(by history.Dimension, row history.CostRow) (name, remark, link string) {
	switch {
	case row.Overhead:
		return "Boot and idle time", "", ""
	case by == history.ByGroup:
		return row.Group, "", ""
	case by == history.ByInstance:
		return row.Node, row.InstanceID, pathTo("clusters", row.ClusterID, "instances", row.InstanceID)
	case by == history.ByQueue:
		return row.Queue, "", ""
	case by == history.ByUser:
		return row.User, "", ""
	case by == history.ByJob:
		return strconv.Itoa(row.JobID) + " " + row.JobName, row.User, ""
	}
	return row.Cluster, "", address(pathTo("costs"), nil, "cluster", row.ClusterID, "by", string(history.ByGroup))
}

func budgetOwner(b history.Budget) string {
	if b.Group != "" {
		return "The group " + b.Group + " of " + b.Cluster
	}
	return "The cluster " + b.Cluster
}

func wholePercent(part, whole cost.Money) string {
	if whole == 0 {
		return "0%"
	}
	return strconv.FormatFloat(100*part.Dollars()/whole.Dollars(), 'f', 0, 64) + "%"
}

func orDash(m cost.Money) string {
	if m == 0 {
		return "–"
	}
	return dollars(m)
}

// dollars is to the cent, or to a hundredth of one where cents would say nothing.
func dollars(m cost.Money) string {
	switch d := m.Dollars(); {
	case m == 0 || d >= 0.1:
		return "$" + humanize.FormatFloat("#,###.##", d)
	case d < 0.0001:
		return "<$0.0001"
	default:
		return "$" + strconv.FormatFloat(d, 'f', 4, 64)
	}
}

package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
)

// groupSpending is what a group's ended instances have cost, so that a budget needs none of their records.
type groupSpending struct {
	GroupID   string     `json:"groupId"`
	ClusterID string     `json:"clusterId"`
	Total     cost.Money `json:"total"`
	// Days has the part of Total that fell on each recent day, by the Unix time at which the day began.
	Days map[int64]cost.Money `json:"days"`
}

var groupSpendings = store.Table[groupSpending]{Name: "ledger_spending", Key: func(s *groupSpending) store.Key {
	return store.Key{ID: s.GroupID, Scope: s.ClusterID}
}}

// daysKept covers the longest period of a budget.
const daysKept = 31

// addToSpending adds the cost of an instance that has ended to its group's spending, and returns that.
func addToSpending(tx *store.Tx, u *instanceUsage) (*groupSpending, error) {
	s, err := groupSpendings.Get(tx, u.GroupID)
	if err != nil {
		return nil, err
	}
	if s == nil {
		s = &groupSpending{GroupID: u.GroupID, ClusterID: u.ClusterID, Days: map[int64]cost.Money{}}
	}
	s.Total += u.Cost(cost.Span{To: u.EndedAt})

	lastDay := cost.Day.Start(u.EndedAt)
	oldestKept := lastDay.AddDate(0, 0, -daysKept)
	for day := lastDay; !day.Before(oldestKept); day = day.AddDate(0, 0, -1) {
		nextDay := day.AddDate(0, 0, 1)
		if !u.LaunchedAt.Before(nextDay) {
			break
		}
		s.Days[day.Unix()] += u.Cost(cost.Span{From: day, To: nextDay})
	}
	maps.DeleteFunc(s.Days, func(day int64, _ cost.Money) bool { return day < oldestKept.Unix() })
	return s, groupSpendings.Put(tx, s)
}

// since returns what was spent from the start of a day on, or with a zero time all that was spent.
func (s *groupSpending) since(start time.Time) (spent cost.Money) {
	if start.IsZero() {
		return s.Total
	}
	for day, amount := range s.Days {
		if day >= start.Unix() {
			spent += amount
		}
	}
	return spent
}

// budgetOf returns the state of a group's own budget, or with a nil group that of the cluster's. It is nil if there is none.
func (lc *liveCluster) budgetOf(c *cluster.Cluster, g *cluster.Group, now time.Time) *Budget {
	state, resource := Budget{Cluster: c.Name, ClusterID: c.ID}, &c.Resource
	if g != nil {
		state.Group, resource = g.Name, &g.Resource
	}
	budget, ok := resource.Budget()
	if !ok {
		return nil
	}
	period := cost.Span{From: budget.Period.Start(now), To: now}
	for _, s := range lc.spent {
		if g == nil || s.GroupID == g.ID {
			state.Spent += s.since(period.From)
		}
	}
	for _, u := range lc.live {
		if g == nil || u.GroupID == g.ID {
			state.Spent += u.Cost(period)
		}
	}
	state.Limit = budget.Limit
	state.Period = budget.Period
	state.Reached = state.Spent >= budget.Limit
	return &state
}

func (lc *liveCluster) budgets(f cluster.Family, now time.Time) []Budget {
	all := []Budget{}
	for _, g := range append([]*cluster.Group{nil}, f.Groups...) {
		if budget := lc.budgetOf(f.Cluster, g, now); budget != nil {
			all = append(all, *budget)
		}
	}
	return all
}

// spentBudget says which budget stops a group's launches, the cluster's or its own, or returns "".
// The text becomes the reason of Slurm's nodes, so it has no figure that changes with time.
func (lc *liveCluster) spentBudget(c *cluster.Cluster, g *cluster.Group, now time.Time) string {
	for _, owner := range []*cluster.Group{nil, g} {
		b := lc.budgetOf(c, owner, now)
		if b == nil || !b.Reached {
			continue
		}
		limit := cost.Budget{Limit: b.Limit, Period: b.Period}
		text := fmt.Sprintf("%s has spent its budget of %s; raise or remove its tag %s", b.Owner(), limit, cluster.BudgetTag)
		if b.Period != cost.Lifetime {
			text += fmt.Sprintf(", or wait for the next %s in UTC", b.Period)
		}
		return text
	}
	return ""
}

// Owner names the cluster or the group that has the budget.
func (b Budget) Owner() string {
	if b.Group != "" {
		return "the group " + b.Group
	}
	return "the cluster " + b.Cluster
}

// clusterOrEmpty takes a cluster that is too new to be in memory as one that has spent nothing. The caller holds r.mu.
func (r *Recorder) clusterOrEmpty(c *cluster.Cluster) *liveCluster {
	return cmp.Or(r.clusters[c.ID], &liveCluster{})
}

// LaunchBar says which budget keeps a group from launching, or returns "". It
// goes by the tags that it is given, and reads nothing from the store.
func (r *Recorder) LaunchBar(c *cluster.Cluster, g *cluster.Group) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clusterOrEmpty(c).spentBudget(c, g, time.Now())
}

// Budgets returns the budgets of a cluster and its groups.
func (r *Recorder) Budgets(f cluster.Family) []Budget {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clusterOrEmpty(f.Cluster).budgets(f, time.Now())
}

// clustersWithChangedBudgets returns the clusters in which a budget has been reached or lifted since its last call.
func (r *Recorder) clustersWithChangedBudgets(now time.Time) (clusterIDs []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(r.clusters)) {
		lc := r.clusters[id]
		spent := map[string]string{}
		for _, g := range lc.Groups {
			if reason := lc.spentBudget(lc.Cluster, g, now); reason != "" {
				spent[g.ID] = reason
			}
		}
		if !maps.Equal(spent, lc.spentBudgets) {
			lc.spentBudgets = spent
			clusterIDs = append(clusterIDs, id)
		}
	}
	return clusterIDs
}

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

// spending is what a group's ended instances have cost, so that a budget needs none of their records.
type spending struct {
	GroupID   string     `json:"groupId"`
	ClusterID string     `json:"clusterId"`
	Total     cost.Money `json:"total"`
	// Days has the last days' parts of Total, by the Unix time of their start.
	Days map[int64]cost.Money `json:"days"`
}

var spendings = store.Table[spending]{Name: "ledger_spending", Key: func(s *spending) store.Key {
	return store.Key{ID: s.GroupID, Scope: s.ClusterID}
}}

// daysKept covers the longest period of a budget.
const daysKept = 31

func addToSpending(tx *store.Tx, l *lease) (*spending, error) {
	s, err := spendings.Get(tx, l.GroupID)
	if err != nil {
		return nil, err
	} else if s == nil {
		s = &spending{GroupID: l.GroupID, ClusterID: l.ClusterID, Days: map[int64]cost.Money{}}
	}
	s.Total += l.Cost(cost.Span{To: l.EndedAt})
	oldest := cost.Day.Start(l.EndedAt).AddDate(0, 0, -daysKept)
	for day := cost.Day.Start(l.EndedAt); !day.Before(oldest) && l.LaunchedAt.Before(day.AddDate(0, 0, 1)); day = day.AddDate(0, 0, -1) {
		s.Days[day.Unix()] += l.Cost(cost.Span{From: day, To: day.AddDate(0, 0, 1)})
	}
	maps.DeleteFunc(s.Days, func(day int64, _ cost.Money) bool { return day < oldest.Unix() })
	return s, spendings.Put(tx, s)
}

func (s *spending) since(start time.Time) (spent cost.Money) {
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

// budgetOf returns nil if the group, or with no group the cluster, has no budget of its own.
func (a *account) budgetOf(c *cluster.Cluster, g *cluster.Group, now time.Time) *Budget {
	state, resource := Budget{Cluster: c.Name, ClusterID: c.ID}, &c.Resource
	if g != nil {
		state.Group, resource = g.Name, &g.Resource
	}
	budget, ok := resource.Budget()
	if !ok {
		return nil
	}
	period := cost.Span{From: budget.Period.Start(now), To: now}
	for _, s := range a.spent {
		if g == nil || s.GroupID == g.ID {
			state.Spent += s.since(period.From)
		}
	}
	for _, l := range a.live {
		if g == nil || l.GroupID == g.ID {
			state.Spent += l.Cost(period)
		}
	}
	state.Limit, state.Period, state.Reached = budget.Limit, budget.Period, state.Spent >= budget.Limit
	return &state
}

func (a *account) budgets(f cluster.Family, now time.Time) []Budget {
	all := []Budget{}
	for _, g := range append([]*cluster.Group{nil}, f.Groups...) {
		if budget := a.budgetOf(f.Cluster, g, now); budget != nil {
			all = append(all, *budget)
		}
	}
	return all
}

// bar has no figure that changes with time, as Slurm's nodes are drained with it.
func (a *account) bar(c *cluster.Cluster, g *cluster.Group, now time.Time) string {
	for _, owner := range []*cluster.Group{nil, g} {
		if b := a.budgetOf(c, owner, now); b != nil && b.Reached {
			wait := ""
			if b.Period != cost.Lifetime {
				wait = fmt.Sprintf(", or wait for the next %s in UTC", b.Period)
			}
			return fmt.Sprintf("%s has spent its budget of %s; raise or remove its tag %s%s", b.Owner(), cost.Budget{Limit: b.Limit, Period: b.Period}, cluster.BudgetTag, wait)
		}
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

// accountOf must be called with the lock held. A cluster that is too new to have an account has spent nothing.
func (l *Recorder) accountOf(c *cluster.Cluster) *account { return cmp.Or(l.accounts[c.ID], &account{}) }

// LaunchBar says which budget keeps a group from launching, or returns "". It
// goes by the tags that it is given, and reads nothing from the store.
func (l *Recorder) LaunchBar(c *cluster.Cluster, g *cluster.Group) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accountOf(c).bar(c, g, time.Now())
}

// Budgets returns those of a cluster and its groups.
func (l *Recorder) Budgets(f cluster.Family) []Budget {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accountOf(f.Cluster).budgets(f, time.Now())
}

// changedBars returns the clusters in which a budget has been reached or lifted since its last call.
func (l *Recorder) changedBars(now time.Time) (clusterIDs []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(l.accounts)) {
		a, bars := l.accounts[id], map[string]string{}
		for _, g := range a.Groups {
			if bar := a.bar(a.Cluster, g, now); bar != "" {
				bars[g.ID] = bar
			}
		}
		if !maps.Equal(bars, a.bars) {
			a.bars, clusterIDs = bars, append(clusterIDs, id)
		}
	}
	return clusterIDs
}

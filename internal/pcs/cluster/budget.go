package cluster

import (
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cost"
)

// BudgetTag caps what a cluster or a group may spend.
const BudgetTag = extensionPrefix + "budget"

func checkBudget(bad *fault.List, value string) {
	if _, err := cost.ParseBudget(value); err != nil {
		bad.Add("tags."+BudgetTag, "%v", err)
	}
}

// Budget returns the resource's own budget, if it has one.
func (r *Resource) Budget() (cost.Budget, bool) {
	value, tagged := r.Tags[BudgetTag]
	if !tagged {
		return cost.Budget{}, false
	}
	budget, err := cost.ParseBudget(value)
	return budget, err == nil
}

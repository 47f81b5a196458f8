package console

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/pcs/history"
)

// clusterView is a cluster, for every page that is about it or a part of it.
type clusterView struct{ client.ClusterActivity }

func (v visit) findCluster() (clusterView, error) {
	activity, err := ask(v, client.GetActivity, client.ActivityRequest{Cluster: v.request.PathValue("cluster")})
	if err != nil {
		return clusterView{}, err
	}
	return clusterView{activity.Clusters[0]}, nil
}

func (c clusterView) path(segments ...string) string {
	return pathTo(append([]string{"clusters", c.ID}, segments...)...)
}

func (c clusterView) jobPath(id int) string { return c.path("jobs", strconv.Itoa(id)) }

func (c clusterView) tabs(chosen string) []choice {
	tabs := []choice{
		{label: "Summary", address: c.path()}, {label: "Jobs", address: c.path("jobs")},
		{label: "Instances", address: c.path("instances")}, {label: "Costs", address: address(pathTo("costs"), nil, "cluster", c.ID, "by", "group")},
	}
	for i := range tabs {
		tabs[i].chosen = tabs[i].label == chosen
	}
	return tabs
}

func (c clusterView) nodesOf(groups ...string) []client.SlurmNode {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n client.SlurmNode) bool { return !slices.Contains(groups, n.Group) })
}

func (c clusterView) instances() (up, most int) {
	for _, g := range c.Groups {
		up, most = up+g.Instances, most+g.Max
	}
	return up, most
}

// share is the nodes in one state, as a stretch of a bar.
type share struct {
	state    client.NodeState
	count    int
	x, width string
}

func sharesOf(nodes []client.SlurmNode) (shares []share) {
	counts, before := map[client.NodeState]int{}, 0
	for _, node := range nodes {
		counts[node.State]++
	}
	for _, state := range client.NodeStates {
		if count := counts[state]; count > 0 {
			shares = append(shares, share{state, count, percent(before, len(nodes)), percent(count, len(nodes))})
			before += count
		}
	}
	return shares
}

func describeNode(node client.SlurmNode) string {
	if node.Reason != "" {
		return fmt.Sprintf("%s: %s (%s)", node.Name, node.State, visible(node.Reason))
	}
	return node.Name + ": " + string(node.State)
}

// problem is something that an operator should know of before all else.
type problem struct {
	tone          tone
	subject, text string
	// address and action are a link to where it is dealt with, if there is one.
	address, action string
	// paused is the group that it has paused, if any.
	paused string
	// since is when it began, if that is known.
	since time.Time
}

func (c clusterView) problems(budgets []history.Budget) (all []problem) {
	failed := func(subject string, r client.Resource) {
		for _, message := range r.Errors {
			all = append(all, problem{tone: toneBad, subject: subject, text: sentence(message)})
		}
	}
	failed("Cluster "+c.Name, c.Resource)
	if c.JobsError != "" && c.Status.Usable() {
		all = append(all, problem{tone: toneBad, subject: "Slurm does not answer", text: sentence(c.JobsError + "; jobs and the states of nodes are unknown")})
	}
	for _, g := range c.Groups {
		if failed("Group "+g.Name, g.Resource); g.Paused && len(g.Errors) > 0 {
			p := &all[len(all)-1]
			p.text, _, _ = strings.Cut(p.text, " `muster logs") // the buttons stand for its commands
			p.address, p.action, p.paused = c.path("instances", g.Name), "See the last boot", g.Name
		}
	}
	for _, q := range c.Queues {
		failed("Queue "+q.Name, q.Resource)
	}
	for _, b := range budgets {
		if b.ClusterID == c.ID && b.Reached {
			all = append(all, problem{
				tone: toneWarning, subject: "Budget reached", address: address(pathTo("costs"), nil, "cluster", c.ID), action: "See costs",
				text: fmt.Sprintf("%s has spent %s of %s. It launches nothing more; running jobs go on.", budgetOwner(b), dollars(b.Spent), dollars(b.Limit)),
			})
		}
	}
	// A node that Muster holds down is a symptom of one of the above.
	if down := slices.DeleteFunc(slices.Clone(c.Nodes), func(n client.SlurmNode) bool { return n.State != client.NodeDown || !n.Undrainable }); len(down) > 0 {
		all = append(all, problem{
			tone: toneWarning, subject: counted(len(down), "node") + " down", text: describeNode(down[0]),
			address: c.path("nodes", down[0].Name), action: "See " + down[0].Name,
		})
	}
	return all
}

func (c clusterView) notices() (all []client.Notice) {
	add := func(subject string, r client.Resource) {
		for _, message := range r.Notices {
			if i := slices.IndexFunc(all, func(n client.Notice) bool { return n.Message == message }); i >= 0 {
				all[i].Subjects = append(all[i].Subjects, subject)
			} else {
				all = append(all, client.Notice{Subjects: []string{subject}, Message: message})
			}
		}
	}
	add("cluster", c.Resource)
	for _, g := range c.Groups {
		add("group "+g.Name, g.Resource)
	}
	for _, q := range c.Queues {
		add("queue "+q.Name, q.Resource)
	}
	return all
}

// totals is the row of figures at the top of the overview, and of a cluster's page.
type totals struct {
	up, most       int
	jobs           client.JobCounts
	unknown        bool
	perHour, month cost.Money
}

func totalsOf(clusters []clusterView, month cost.Money) totals {
	t := totals{month: month}
	for _, c := range clusters {
		up, most := c.instances()
		t.up, t.most, t.perHour = t.up+up, t.most+most, t.perHour+c.CostPerHour
		t.jobs.Running, t.jobs.Waiting = t.jobs.Running+c.JobCounts.Running, t.jobs.Waiting+c.JobCounts.Waiting
		t.unknown = t.unknown || c.JobsError != "" && c.Status != cluster.Creating
	}
	return t
}

// jobCount does not pass off what is unknown as none.
func (t totals) jobCount(n int) string {
	switch {
	case !t.unknown:
		return number(n)
	case n == 0:
		return "?"
	}
	return number(n) + "+"
}

func (v visit) overview() (page, error) {
	activity, err := ask(v, client.GetActivity, client.ActivityRequest{})
	if err != nil {
		return page{}, err
	}
	month, err := v.thisMonth("")
	var clusters []clusterView
	for _, c := range activity.Clusters {
		clusters = append(clusters, clusterView{c})
	}
	return page{title: "Overview", section: sectionClusters, body: overviewPage(v, clusters, month)}, err
}

const jobsInSummary = 8

func (v visit) cluster() (page, error) {
	c, err := v.findCluster()
	if err != nil {
		return page{}, err
	}
	month, err := v.thisMonth(c.ID)
	if err != nil {
		return page{}, err
	}
	activity, err := v.activity(c)
	if err != nil {
		return page{}, err
	}
	jobs, err := v.listJobs(c, client.JobsRequest{Paging: client.Paging{Limit: jobsInSummary}})
	return page{title: c.Name, section: sectionClusters, body: clusterPage(v, c, month, activity, jobs)}, err
}

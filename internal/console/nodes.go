package console

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/pcs/history"
)

// nodeView is a node, an instance, or both.
type nodeView struct {
	name string
	// node is nil if the page is about an instance that the node no longer has.
	node *client.SlurmNode
	jobs jobList
	// boot is nil if the node never had an instance.
	boot *boot
	cost cost.Breakdown
}

func (c clusterView) findNode(match func(client.SlurmNode) bool) *client.SlurmNode {
	if i := slices.IndexFunc(c.Nodes, match); i >= 0 {
		return &c.Nodes[i]
	}
	return nil
}

// node shows a node with its latest instance.
func (v visit) node() (page, error) {
	c, err := v.findCluster()
	if err != nil {
		return page{}, err
	}
	n := nodeView{name: v.request.PathValue("node")}
	n.node = c.findNode(func(node client.SlurmNode) bool { return node.Name == n.name })
	if n.node == nil {
		return page{}, refusal(http.StatusNotFound, "the cluster %s has no node %.80q; its group may have shrunk", c.Name, n.name)
	}
	if b, err := v.readBoot(c, cmp.Or(n.node.InstanceID, n.name)); err == nil {
		n.boot = &b
	} else if statusOf(err) != http.StatusNotFound {
		return page{}, err
	}
	return v.nodePage(c, n)
}

// instance shows one instance, and its node for as long as it has it.
func (v visit) instance() (page, error) {
	c, err := v.findCluster()
	if err != nil {
		return page{}, err
	}
	b, err := v.readBoot(c, v.request.PathValue("instance"))
	if err != nil {
		return page{}, err
	}
	node := c.findNode(func(node client.SlurmNode) bool { return node.InstanceID == b.instance.InstanceID })
	return v.nodePage(c, nodeView{name: b.instance.Name, node: node, boot: &b})
}

func (v visit) nodePage(c clusterView, n nodeView) (_ page, err error) {
	if n.node != nil {
		if n.jobs, err = v.listJobs(c, client.JobsRequest{Node: n.name, Paging: client.Paging{Limit: pageSize}}); err != nil {
			return page{}, err
		}
	}
	if n.boot != nil {
		var report history.CostReport
		report, err = v.costsOf(c.ID, history.ByInstance, n.boot.instance.LaunchedAt.Truncate(time.Hour), 0)
		if i := slices.IndexFunc(report.Rows, func(row history.CostRow) bool { return row.InstanceID == n.boot.instance.InstanceID }); i >= 0 {
			n.cost = report.Rows[i].Breakdown
		}
	}
	return page{title: n.name + " · " + c.Name, section: sectionClusters, body: nodePage(v, c, n)}, err
}

func lifetime(instance client.Node) string {
	return roughly(cmp.Or(instance.EndedAt, time.Now()).Sub(instance.LaunchedAt))
}

// instanceSign tells an instance that failed from one that was no longer needed.
func instanceSign(instance client.Node) (sign, label string) {
	switch instance.Reason {
	case cluster.BootstrapFailed, cluster.LaunchError, cluster.InsufficientCapacity, cluster.UnhealthyNode:
		return string(toneBad), "Failed"
	}
	return string(toneOf(instance.State)), words(instance.State)
}

func (v visit) instances() (page, error) {
	c, err := v.findCluster()
	if err != nil {
		return page{}, err
	}
	list, err := ask(v, client.ListInstances, client.InstancesRequest{Cluster: c.ID, Paging: v.paging()})
	return page{title: "Instances · " + c.Name, section: sectionClusters, body: instancesPage(v, c, list), refresh: slowRefresh}, err
}

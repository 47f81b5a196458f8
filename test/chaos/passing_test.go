package chaos

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/test/rig"
)

// passingPrefix starts the names of the queues and groups that are deleted under their jobs.
const passingPrefix = "passing"

// faultsPerDeletion lets jobs gather in a queue or a group before it goes.
const faultsPerDeletion = 4

// passingResources makes a group and a queue over it and "demand", deletes the group and then the queue, and begins again.
type passingResources struct {
	*changes
	faultsOver <-chan struct{}
	// queue is the one that jobs may name, or nil.
	queue     atomic.Pointer[string]
	deletions int
}

func (p *passingResources) openQueues() []string {
	if name := p.queue.Load(); name != nil {
		return []string{*name}
	}
	return nil
}

// keepPassing returns with none of its resources left, once the ticks have ended.
func (p *passingResources) keepPassing(ticks <-chan int) {
	pause := func() (more bool) {
		for len(ticks) > 0 { // those of the time that the last step took
			<-ticks
		}
		for range faultsPerDeletion {
			_, more = <-ticks
		}
		return more
	}
	for round, more := 1, true; more; round++ {
		name := fmt.Sprint(passingPrefix, round)
		demand := p.create(name)
		p.queue.Store(&name)
		pause()
		p.deleteGroup(name, demand)
		more = pause()
		p.deleteQueue(name)
		p.queue.Store(nil)
	}
}

// create returns the id of the group "demand".
func (p *passingResources) create(name string) (demand string) {
	var group string
	p.acknowledged("the group "+name, func(token *string) error {
		in := p.GroupInput(name, 0, 2)
		in.ClientToken = token
		out, err := p.PCS().CreateComputeNodeGroup(p.t.Context(), in)
		if err == nil {
			group = *out.ComputeNodeGroup.Id
		}
		return err
	})
	p.await("the group "+name, "ACTIVE", func() (string, error) { return p.groupStatus(name) })
	p.acknowledged("the queue "+name, func(token *string) error {
		out, err := p.PCS().GetComputeNodeGroup(p.t.Context(), &pcs.GetComputeNodeGroupInput{ClusterIdentifier: &p.Name, ComputeNodeGroupIdentifier: new("demand")})
		if err != nil {
			return err
		}
		demand = *out.ComputeNodeGroup.Id
		_, err = p.PCS().CreateQueue(p.t.Context(), &pcs.CreateQueueInput{
			ClusterIdentifier: &p.Name, QueueName: &name, ComputeNodeGroupConfigurations: rig.Groups(group, demand), ClientToken: token,
		})
		return err
	})
	p.await("the queue "+name, "ACTIVE", func() (string, error) { return p.queueStatus(name) })
	return demand
}

func (p *passingResources) deleteGroup(name, demand string) {
	p.acknowledged("the queue "+name+" without its group", func(token *string) error {
		_, err := p.PCS().UpdateQueue(p.t.Context(), &pcs.UpdateQueueInput{
			ClusterIdentifier: &p.Name, QueueIdentifier: &name, ComputeNodeGroupConfigurations: rig.Groups(demand), ClientToken: token,
		})
		return err
	})
	p.await("the queue "+name, "ACTIVE", func() (string, error) { return p.queueStatus(name) })
	p.acknowledged("the deletion of the group "+name, func(token *string) error {
		_, err := p.PCS().DeleteComputeNodeGroup(p.t.Context(), &pcs.DeleteComputeNodeGroupInput{ClusterIdentifier: &p.Name, ComputeNodeGroupIdentifier: &name, ClientToken: token})
		return err
	})
	p.await("the group "+name, gone, func() (string, error) { return p.groupStatus(name) })
	p.deletions++
}

func (p *passingResources) deleteQueue(name string) {
	p.acknowledged("the deletion of the queue "+name, func(token *string) error {
		_, err := p.PCS().DeleteQueue(p.t.Context(), &pcs.DeleteQueueInput{ClusterIdentifier: &p.Name, QueueIdentifier: &name, ClientToken: token})
		return err
	})
	p.await("the queue "+name, gone, func() (string, error) { return p.queueStatus(name) })
	p.deletions++
}

const gone = "gone"

// await sets no deadline while the faults go on, as awaitEffect does not.
func (p *passingResources) await(what, want string, status func() (string, error)) {
	difference := func() string {
		got, err := status()
		if _, absent := errors.AsType[*types.ResourceNotFoundException](err); absent {
			got, err = gone, nil
		}
		if err != nil || got != want {
			return fmt.Sprint(got, " ", err)
		}
		return ""
	}
	for difference() != "" {
		select {
		case <-p.faultsOver:
			p.until(what+" to be "+want, difference)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (p *passingResources) groupStatus(name string) (string, error) {
	out, err := p.PCS().GetComputeNodeGroup(p.t.Context(), &pcs.GetComputeNodeGroupInput{ClusterIdentifier: &p.Name, ComputeNodeGroupIdentifier: &name})
	if err != nil {
		return "", err
	}
	return string(out.ComputeNodeGroup.Status) + errorsIn(out.ComputeNodeGroup.ErrorInfo), nil
}

func (p *passingResources) queueStatus(name string) (string, error) {
	out, err := p.PCS().GetQueue(p.t.Context(), &pcs.GetQueueInput{ClusterIdentifier: &p.Name, QueueIdentifier: &name})
	if err != nil {
		return "", err
	}
	return string(out.Queue.Status) + errorsIn(out.Queue.ErrorInfo), nil
}

package muster

import (
	"context"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/diagnosis"
	"github.com/muster-hpc/muster/internal/pcs/scaler"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

func (a api) getLogs(ctx context.Context, r *wire.Request, in client.LogsRequest) (client.Logs, error) {
	c, err := a.findCluster(ctx, r.Region, in.Cluster)
	if err != nil {
		return client.Logs{}, err
	}
	if in.From.Offset < 0 || in.From.Milestones < 0 {
		return client.Logs{}, fault.Invalid("from", "must be the last reply's next, or left out")
	}
	instance, err := a.Clusters.LatestInstance(ctx, c, in.Node)
	if err != nil {
		return client.Logs{}, err
	}
	timeline, err := diagnosis.TimelineOf(instance, a.BootLogs, in.From)
	return client.Logs{Node: nodeOf(instance), Timeline: timeline}, err
}

func (a api) explain(ctx context.Context, r *wire.Request, in client.ExplainRequest) (diagnosis.Explanation, error) {
	snapshot, err := a.findSnapshot(ctx, r.Region, in.Cluster)
	if err != nil {
		return diagnosis.Explanation{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, slurmPatience)
	defer cancel()
	facts := diagnosis.Gather(ctx, snapshot, a.controllerOf(snapshot), a.BootLogs)
	// That jobs were forgotten explains only those jobs.
	facts.Problems = slices.DeleteFunc(problem.Affecting(snapshot.Cluster.ID, a.Problems.All()),
		func(p problem.Problem) bool { return p.Code == scaler.CodeJobsForgotten })
	if id, err := strconv.Atoi(in.Subject); err == nil { // no group's name starts with a digit
		return a.explainJob(ctx, facts, id)
	} else if strings.IndexAny(in.Subject, "0123456789") == 0 { // such as an array's 12_3
		return diagnosis.Explanation{}, fault.Invalid("job", "must be the number that begins its line in `muster jobs %s`, not %.40q",
			snapshot.Cluster.Name, in.Subject)
	}
	g, err := snapshot.GroupNamed(in.Subject)
	if err != nil {
		return diagnosis.Explanation{}, err
	}
	return facts.WithProblems(facts.ExplainGroup(g)), nil
}

func (a api) explainJob(ctx context.Context, facts diagnosis.Facts, id int) (diagnosis.Explanation, error) {
	explanation, err := facts.ExplainJob(id)
	if !fault.Is(err, fault.KindNotFound) {
		return facts.WithProblems(explanation), err
	}
	// The controller has answered, and the job is no line of its queue.
	controller := a.controllerOf(facts.Snapshot)
	report, _ := controller.Recovery(ctx, nil) // without it, the job is only not found
	if lost, found := facts.ExplainForgotten(id, report.ForgottenJobs); found {
		return lost, nil
	}
	job, found := controller.Job(ctx, id)
	switch {
	case !found:
	case job.HasEnded():
		var recent []*cluster.Instance
		recent, err = a.Clusters.RecentInstances(ctx, facts.Cluster.ID)
		explanation = facts.ExplainEnded(job, recent)
	default:
		facts.Jobs = []slurm.Job{job}
		explanation, err = facts.ExplainJob(id)
	}
	return facts.WithProblems(explanation), err
}

func (a api) resume(ctx context.Context, r *wire.Request, in client.ResumeRequest) (client.Resumed, error) {
	resumed := client.Resumed{Groups: []string{}}
	snapshot, err := a.findSnapshot(ctx, r.Region, in.Cluster)
	if err != nil {
		return resumed, err
	}
	groups := snapshot.Groups
	if in.Group != "" {
		g, err := snapshot.GroupNamed(in.Group)
		if err != nil {
			return resumed, err
		}
		groups = []*cluster.Group{g}
	}
	for _, g := range groups {
		wasPaused, err := a.Clusters.Resume(ctx, g)
		if err != nil {
			return resumed, err
		}
		if wasPaused {
			resumed.Groups = append(resumed.Groups, g.Name)
		}
	}
	return resumed, nil
}

// rehearse launches a throw-away node, which lasts for as long as the caller's connection.
func (a api) rehearse(ctx context.Context, r *wire.Request, in client.RehearseRequest) (func(net.Conn), error) {
	snapshot, err := a.findSnapshot(ctx, r.Region, in.Cluster)
	if err != nil {
		return nil, err
	}
	g, err := snapshot.GroupNamed(in.Group)
	if err != nil {
		return nil, err
	}
	instance, note, err := a.Clusters.Rehearse(ctx, snapshot, g, in.Draft)
	if err != nil {
		return nil, err
	}
	return func(user net.Conn) {
		if user != nil {
			if link.NewStream(user).SendJSON(link.FrameResult, client.Rehearsal{InstanceID: instance.ID, Note: note}) == nil {
				_, _ = io.Copy(io.Discard, user) // however it ends, the user has gone
			}
			_ = user.Close()
		}
		if err := a.Clusters.EndRehearsal(context.WithoutCancel(ctx), instance); err != nil {
			a.Log.Warn("cannot end a rehearsal", "instance", instance.ID, "error", err)
		}
	}, nil
}

package pcs

import (
	"context"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// patience bounds each wait, as AWS's own handlers do.
const patience = time.Hour

// live is a resource as it is now.
type live struct {
	*cluster.Resource
	family cluster.Family
	// rollingBack is set for an update that undoes another.
	rollingBack bool
}

func (l live) call() cluster.Call { return cluster.Call{Region: l.Region} }

func (l live) child() cluster.Child { return cluster.Child{Cluster: l.ClusterID, Identifier: l.ID} }

// clusterInARN returns the id of the cluster in an ARN of the region, and what follows it.
func clusterInARN(region, arn string) (id, rest string, ok bool) {
	path, ok := strings.CutPrefix(arn, account.ARN("pcs", region, "cluster/"))
	id, rest, _ = strings.Cut(path, "/")
	return id, rest, ok
}

// clusterIdentifier returns the name or id that a ClusterId stands for.
func clusterIdentifier(region, written string) (string, error) {
	if !strings.HasPrefix(written, "arn:") {
		return written, nil
	}
	if id, rest, ok := clusterInARN(region, written); ok && rest == "" {
		return id, nil
	}
	return "", fault.Invalid("ClusterId", "%q is not the ARN of a cluster in %s; give a cluster's name, id or ARN", written, region)
}

// find returns the resource whose ARN is the request's identifier.
func find(ctx context.Context, clusters *cluster.Service, r resource.Request) (live, error) {
	id, _, ok := clusterInARN(r.Region, r.Identifier)
	if !ok {
		return live{}, fault.NotFound(fault.Resource{Type: r.Type, ID: r.Identifier},
			"there is no %s %q; its identifier is its ARN, which starts with %s", r.Type, r.Identifier, account.ARN("pcs", r.Region, "cluster/"))
	}
	family, err := clusters.GetFamily(ctx, r.Region, id)
	if fault.Is(err, fault.KindNotFound) || fault.Is(err, fault.KindInvalid) {
		return live{}, r.NotFound()
	} else if err != nil {
		return live{}, err
	}
	for _, member := range family.Resources() {
		if member.Kind == cluster.Kind(r.Type) && member.ARN() == r.Identifier {
			return live{Resource: member, family: family}, nil
		}
	}
	return live{}, r.NotFound()
}

// poll calls done until it returns true or an error.
func poll(ctx context.Context, what string, done func() (bool, error)) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var err error
	backoff := retry.Backoff{First: 5 * time.Millisecond, Longest: 100 * time.Millisecond, Factor: 1.25}
	finished := backoff.Until(limited, func() (ok bool) {
		ok, err = done()
		return ok || err != nil
	})
	switch {
	case finished:
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return resource.NotStable("%s was still busy after %s; `muster status` shows with what", what, patience)
}

// whenFree repeats an attempt for as long as what refuses it may be another
// operation in the cluster: PCS runs a cluster's and its members' by turns.
func whenFree(ctx context.Context, clusters *cluster.Service, region, identifier string, attempt func() error) error {
	quiet := 0
	return poll(ctx, "the cluster "+identifier, func() (bool, error) {
		refusal := attempt()
		if !fault.Is(refusal, fault.KindConflict) && !fault.Is(refusal, fault.KindExists) && !fault.Is(refusal, fault.KindQuota) {
			return true, refusal
		}
		family, err := clusters.GetFamily(ctx, region, identifier)
		if err == nil && len(family.InProgress()) > 0 {
			quiet = 0
			return false, nil
		}
		// The other operation may have ended just after the attempt, so one quiet look proves nothing.
		quiet++
		if quiet < 3 {
			return false, nil
		}
		return true, refusal
	})
}

// awaitRest returns a resource once it has no operation under way.
func awaitRest(ctx context.Context, clusters *cluster.Service, r resource.Request) (now live, err error) {
	err = poll(ctx, r.Identifier, func() (bool, error) {
		now, err = find(ctx, clusters, r)
		return err == nil && !now.Status.InProgress(), err
	})
	return now, err
}

// awaitSuccess waits for an operation, and gives its errors if it ends as failed.
func awaitSuccess(ctx context.Context, clusters *cluster.Service, r resource.Request, failed cluster.Status) error {
	now, err := awaitRest(ctx, clusters, r)
	if err != nil || now.Status != failed {
		return err
	}
	var causes []string
	for _, info := range now.Errors {
		causes = append(causes, info.Code+": "+info.Message)
	}
	return resource.NotStable("the %s %s is %s: %s", now.Kind.Noun(), now.Name, now.Status, strings.Join(causes, "; "))
}

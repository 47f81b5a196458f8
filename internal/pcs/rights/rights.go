// Package rights finds the policies that bind an instance or a function, and has package policy evaluate them.
//
// They are read anew for each request, so a change reaches running nodes at once.
package rights

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/s3url"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Instance is the rights of an instance's jobs and scripts, for one request.
type Instance struct {
	DB       *store.DB
	Clusters *cluster.Service
	Instance *cluster.Instance

	// principals must all allow a call. It is nil until the first is evaluated.
	principals []*policy.Principal
}

// Evaluate returns a *policy.Denial unless the request is allowed.
func (i *Instance) Evaluate(ctx context.Context, r policy.Request) (err error) {
	if i.principals == nil {
		if i.principals, err = i.readPrincipals(ctx); err != nil {
			return err
		}
	}
	for _, principal := range i.principals {
		if denial := principal.Evaluate(r); denial != nil {
			return denial
		}
	}
	return nil
}

func (i *Instance) readPrincipals(ctx context.Context) ([]*policy.Principal, error) {
	profiles, err := i.profiles(ctx)
	if err != nil {
		return nil, err
	}
	instance := i.Instance
	return store.Read(ctx, i.DB, func(tx *store.Tx) (all []*policy.Principal, err error) {
		for _, arn := range profiles {
			r, err := roleOfProfile(tx, arn)
			if err != nil {
				return nil, err
			}
			all = append(all, r.onInstance(instance.Region, instance.ID, instance.Compute.Placement.VPCID))
		}
		if len(all) == 0 {
			r := readerOfObjects(account.ARN("iam", instance.Region, "role/AWSPCS-"+string(instance.Role)))
			r.fix = "Until its cluster has a compute node group, and so a role, this instance may only read objects"
			all = append(all, r.onInstance(instance.Region, instance.ID, ""))
		}
		return all, nil
	})
}

// profiles returns the instance's own. The built-in login instance and the
// controller have none, and get those of all the cluster's groups, so that
// nobody gains a right by working there and not in a job.
func (i *Instance) profiles(ctx context.Context) (arns []string, err error) {
	if own := i.Instance.Compute.ProfileARN; own != "" {
		return []string{own}, nil
	}
	family, err := i.Clusters.GetFamily(ctx, i.Instance.Region, i.Instance.ClusterID)
	for _, g := range family.Groups {
		arns = append(arns, cmp.Or(g.Applied, &g.Spec).Launch.ProfileARN)
	}
	slices.Sort(arns)
	return slices.Compact(arns), err
}

// RunsScript reports whether an object is, at that very version, one of the instance's lifecycle or shutdown scripts.
func (i *Instance) RunsScript(ctx context.Context, object s3url.Object) (bool, error) {
	instance := i.Instance
	if instance.Compute.GroupID == "" {
		return false, nil
	}
	var scripts []link.Script
	g, err := i.Clusters.GetGroup(ctx, instance.Region, cluster.Child{Cluster: instance.ClusterID, Identifier: instance.Compute.GroupID})
	if err == nil {
		scripts = g.RootScripts()
	} else if !fault.Is(err, fault.KindNotFound) {
		return false, err
	}
	if instance.Shutdown != nil { // the group's tag may have changed since
		scripts = append(scripts, link.Script{Location: instance.Shutdown.Location})
	}
	return slices.ContainsFunc(scripts, func(script link.Script) bool {
		named, inBucket := objectOf(script)
		return inBucket && named == object
	}), nil
}

func objectOf(script link.Script) (object s3url.Object, inBucket bool) {
	object, inBucket = s3url.Parse(script.Location)
	object.VersionID = cmp.Or(script.VersionID, object.VersionID)
	return object, inBucket
}

// Function is the rights of a custom resource's function. Its role refuses
// nothing, since the template that has the code also writes the role. What AWS
// would refuse becomes a notice.
type Function struct {
	DB                     *store.DB
	Name, Region, RoleName string
	Notice                 func(text string)
}

// Evaluate fails only if the role cannot be read.
func (f Function) Evaluate(ctx context.Context, request policy.Request) error {
	r, err := store.Read(ctx, f.DB, func(tx *store.Tx) (*role, error) { return readRole(tx, f.RoleName) })
	if fault.Is(err, fault.KindNotFound) {
		f.Notice(fmt.Sprintf("the role %s does not exist here, so its function's calls were not checked against it", f.RoleName))
		return nil
	} else if err != nil {
		return err
	}
	if denial := r.session(f.Region, f.Name).Evaluate(request); denial != nil {
		f.Notice(fmt.Sprintf("AWS would refuse its function's call of %s: the role %s does not allow that on %s", denial.Action, f.RoleName, denial.Resource))
	}
	return nil
}

// RunsScript is false, as a function has no scripts.
func (Function) RunsScript(context.Context, s3url.Object) (bool, error) { return false, nil }

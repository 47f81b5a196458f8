package rights

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/s3url"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// Notices tells of what Muster does not understand in a group's role, and of
// what the group's nodes do here that the role would not let them do on AWS.
func Notices(tx *store.Tx, g *cluster.Group) (notices []string, err error) {
	r, err := roleOfProfile(tx, g.Spec.Launch.ProfileARN)
	if err != nil || r.trust == nil { // nothing is known of an adopted profile's role, and a profile with none has a notice already
		return nil, err
	}
	add := func(format string, args ...any) { notices = append(notices, fmt.Sprintf(format, args...)) }
	for _, arn := range r.unworded {
		add("Muster does not have the statements of %s, so it allows the role %s nothing here; put what nodes need of it in a policy of your own.", arn, r.name())
	}
	for _, document := range append(slices.Clone(r.policies), cmp.Or(r.boundary, &policy.Document{})) {
		for _, doubt := range document.Doubts() {
			add("In the role %s, %s %s.", r.name(), document.Name, doubt)
		}
	}
	if !r.trust.Trusts("ec2.amazonaws.com") {
		add("On AWS its nodes would get no credentials: the trust policy of the role %s does not name ec2.amazonaws.com.", r.name())
	}
	node := r.onInstance(g.Region, "i-0123456789abcdef0", "")
	const register = "pcs:RegisterComputeNodeGroupInstance"
	if node.Evaluate(policy.Request{Action: register, AnyResource: true}) != nil {
		add("On AWS its nodes could not join: the role %s does not allow %s. Attach AWSPCSComputeNodePolicy.", r.name(), register)
	}
	scripts := g.Spec.Launch.Scripts()
	for _, script := range slices.Concat(scripts.Bootstrapped, scripts.Ready) {
		if !strings.HasPrefix(script.Location, "s3://") { // AWS fetches an https:// address without the role
			continue
		}
		object, _ := objectOf(script)
		request, err := fetchOf(tx, g.Region, object)
		if err != nil {
			return nil, err
		}
		if node.Evaluate(request) != nil {
			add("On AWS its nodes could not fetch the script %q: the role %s does not allow %s on %s. Muster serves it anyway.",
				script.Name, r.name(), request.Action, request.Resource)
		}
	}
	return notices, nil
}

func fetchOf(tx *store.Tx, region string, object s3url.Object) (policy.Request, error) {
	bucket, err := s3.FindBucket(tx, object.Bucket)
	if fault.Is(err, fault.KindNotFound) { // it is one of AWS's, or is yet to be made
		bucket, err = &s3.Bucket{Name: object.Bucket}, nil
	}
	if err != nil {
		return policy.Request{}, err
	}
	action := "s3:GetObject"
	if object.VersionID != "" {
		action = "s3:GetObjectVersion"
	}
	request := OnBucket(bucket, region, action, object.Key)
	request.Keys.Set("s3:VersionId", object.VersionID)
	request.Keys.Set("aws:SecureTransport", "true")
	return request, nil
}

package iam

import (
	"path"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/aws/partition"
)

// ListAWSPolicies returns the stand-ins for AWS's own policies that are listed in a region's partition.
func ListAWSPolicies(region string) (all []*Policy) {
	for _, name := range policy.ManagedNames() {
		all = append(all, awsPolicy("arn:"+partition.Of(region)+":iam::aws:policy/"+name))
	}
	return all
}

// awsPolicy returns a stand-in for the policy of AWS's own that has an ARN, or nil if the ARN is not of that form.
func awsPolicy(arn string) *Policy {
	match := policyARN().FindStringSubmatch(arn)
	if match == nil || match[1] != "aws" {
		return nil
	}
	_, fullName, _ := strings.Cut(arn, ":policy")
	folder, name := path.Split(fullName)
	document, known := policy.Managed(strings.TrimPrefix(fullName, "/"))
	description := "Muster's wording of a policy of AWS's, with what bears on the calls that a role can make here"
	if !known {
		description = "Muster's stand-in for a policy of AWS's, without its statements"
	}
	created := time.Unix(0, 0)
	return &Policy{
		Entity: Entity{
			Record: account.Record{ID: "ANPA" + strings.ToUpper(strings.TrimPrefix(account.DerivedID("", arn), "-")), CreatedAt: created},
			Name:   name, Path: folder, ARN: arn,
		},
		Description: description, Unworded: !known, DefaultVersion: "v1",
		Versions: []PolicyVersion{{ID: "v1", Document: document, CreatedAt: created}},
	}
}

package iam_test

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const region = account.DefaultRegion

func TestPCSRoleProblems(t *testing.T) {
	apitest.InTx(t, func(tx *store.Tx) {
		for _, c := range []struct{ name, path, problem string }{
			{"AWSPCS-nodes", "/", ""},
			{"by-path", "/team/aws-pcs/", ""},
			{"plain", "/", "starts with AWSPCS"},
			{"empty", "", "no role"},
		} {
			arn := apitest.Call(iam.CreateInstanceProfile(tx, region, c.name, "", nil)).OK(t).ARN
			if c.path != "" {
				apitest.Call(iam.CreateRole(tx, region, iam.RoleSpec{Name: c.name, Path: c.path, TrustPolicy: `{"Statement":[]}`})).OK(t)
				if err := iam.AddRoleToInstanceProfile(tx, c.name, c.name); err != nil {
					t.Fatal(err)
				}
			}
			profile := apitest.Call(iam.GetInstanceProfile(tx, arn)).OK(t)
			got := strings.Join(apitest.Call(iam.PCSRoleProblems(tx, profile)).OK(t), " ")
			if (got == "") != (c.problem == "") || !strings.Contains(got, c.problem) {
				t.Errorf("%s: got %q, want %q", c.name, got, c.problem)
			}
		}
		_, err := iam.GetInstanceProfile(tx, "arn:aws:iam::000000000000:instance-profile/wrong-path/plain")
		apitest.WantNotFound(t, err, account.TypeInstanceProfile, "did you mean arn:aws:iam::000000000000:instance-profile/plain")
	})
}

package adopt_test

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/adopt"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/iam"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const region = account.DefaultRegion

func TestAdopt(t *testing.T) {
	const profile = "arn:aws:iam::111122223333:instance-profile/team/nodes"
	apitest.InTx(t, func(tx *store.Tx) {
		for _, c := range []struct {
			id, typ string
			get     func(id string) error
		}{
			{"vpc-0123abcd", account.TypeVPC, func(id string) error { _, err := ec2.GetVPC(tx, region, id); return err }},
			{"subnet-0123abcd", account.TypeSubnet, func(id string) error { _, err := ec2.GetSubnet(tx, region, id); return err }},
			{"sg-0123abcd", account.TypeSecurityGroup, func(id string) error { _, err := ec2.GetSecurityGroup(tx, region, id); return err }},
			{"lt-0123abcd", account.TypeLaunchTemplate, func(id string) error { _, err := ec2.ResolveLaunchTemplate(tx, region, id, "17"); return err }},
			{profile, account.TypeInstanceProfile, func(id string) error { _, err := iam.GetInstanceProfile(tx, id); return err }},
		} {
			apitest.WantNotFound(t, c.get(c.id), c.typ, "`muster adopt "+c.id+"`")
			adoptTwice(t, tx, region, c.id)
			if err := c.get(c.id); err != nil {
				t.Errorf("after adoption: %v", err)
			}
		}
		adoptTwice(t, tx, "eu-west-1", "subnet-0123abcd")
		apitest.Equal(t, "first region's zone", apitest.Call(ec2.GetSubnet(tx, region, "subnet-0123abcd")).OK(t).Zone, "us-east-1a")
		adoptTwice(t, tx, region, "fs-0123abcd")

		apitest.Equal(t, "alias before", apitest.Call(ec2.ImageAlias(tx, "ami-0123abcd")).OK(t), false)
		adoptTwice(t, tx, region, "ami-0123abcd")
		apitest.Equal(t, "alias after", apitest.Call(ec2.ImageAlias(tx, "ami-0123abcd")).OK(t), true)

		adopted := apitest.Call(iam.GetInstanceProfile(tx, profile)).OK(t)
		apitest.Equal(t, "path and name", adopted.Path+" "+adopted.Name, "/team/ nodes")
		apitest.Equal(t, "problems", apitest.Call(iam.PCSRoleProblems(tx, adopted)).OK(t), nil)

		if _, created, err := adopt.ID(tx, region, ec2.DefaultVPCID(region)); created || err != nil {
			t.Errorf("adopting the default VPC: created %v, error %v", created, err)
		}
		for _, id := range []string{"", "i-0123abcd", "subnet-", "sg-a/b", "arn:aws:iam::111122223333:role/x"} {
			if _, _, err := adopt.ID(tx, region, id); !fault.Is(err, fault.KindInvalid) || !strings.Contains(err.Error(), "subnet-") {
				t.Errorf("%q: got %v, want the forms listed", id, err)
			}
		}
	})
}

func adoptTwice(t *testing.T, tx *store.Tx, region, id string) {
	t.Helper()
	for _, want := range []bool{true, false} {
		if description, created, err := adopt.ID(tx, region, id); err != nil || created != want || description == "" {
			t.Errorf("adopt %s: got %q, %v, %v; want created %v", id, description, created, err, want)
		}
	}
}

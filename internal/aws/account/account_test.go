package account_test

import (
	"testing"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/account"
)

func TestARN(t *testing.T) {
	apitest.Equal(t, "standard", account.ARN("pcs", "eu-west-1", "cluster/x"), "arn:aws:pcs:eu-west-1:000000000000:cluster/x")
	apitest.Equal(t, "China", account.ARN("pcs", "cn-north-1", "x"), "arn:aws-cn:pcs:cn-north-1:000000000000:x")
	apitest.Equal(t, "global", account.ARN("iam", "us-gov-west-1", "role/x"), "arn:aws-us-gov:iam::000000000000:role/x")
}

func TestZoneIDs(t *testing.T) {
	for name, want := range map[string]string{
		"us-east-1": "use1-az6", "ap-southeast-2": "apse2-az1", "eu-central-1": "euc1-az1", "us-gov-west-1": "usgw1-az1",
	} {
		apitest.Equal(t, name, account.Zones(name)[0], account.Zone{Name: name + "a", ID: want})
	}
}

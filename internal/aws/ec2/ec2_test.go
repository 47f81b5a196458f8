package ec2_test

import (
	"testing"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const region = account.DefaultRegion

// Stored clusters name these ids.
func TestDefaultIDsNeverChange(t *testing.T) {
	apitest.Equal(t, "ids",
		[]string{ec2.DefaultVPCID(region), ec2.DefaultSubnets(region)[0].ID, ec2.DefaultSecurityGroupID(region)},
		[]string{"vpc-0bcb2053b5ea151ba", "subnet-0d383600f93a09391", "sg-0b735ab2441a3d671"})
}

func TestDefaultsNeedNoWrite(t *testing.T) {
	err := apitest.DB(t).View(t.Context(), func(tx *store.Tx) error {
		id := ec2.DefaultSubnets("eu-north-1")[1].ID
		subnet := apitest.Call(ec2.GetSubnet(tx, "eu-north-1", id)).OK(t)
		group := apitest.Call(ec2.GetSecurityGroup(tx, "eu-north-1", ec2.DefaultSecurityGroupID("eu-north-1"))).OK(t)
		apitest.Equal(t, "zone", subnet.Zone, "eu-north-1b")
		apitest.Equal(t, "VPC", group.VPCID, subnet.VPCID)
		_, err := ec2.GetSubnet(tx, region, id)
		apitest.WantNotFound(t, err, account.TypeSubnet, id)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestResolveLaunchTemplate(t *testing.T) {
	apitest.InTx(t, func(tx *store.Tx) {
		data := ec2.LaunchTemplateData{
			EbsOptimized:      new(false),
			SecurityGroupIDs:  []string{"sg-b"},
			NetworkInterfaces: []ec2.NetworkInterface{{Groups: []string{"sg-a", "sg-b"}}},
			TagSpecifications: []ec2.TagSpecification{
				{ResourceType: "instance", Tags: []account.Tag{{Key: "team", Value: "cfd"}}},
				{ResourceType: "volume", Tags: []account.Tag{{Key: "disk", Value: "yes"}}},
			},
		}
		id := apitest.Call(ec2.CreateLaunchTemplate(tx, region, "nodes", ec2.VersionSpec{Data: data}, nil)).OK(t).ID
		apitest.Call(ec2.CreateLaunchTemplateVersion(tx, region, id, "1", ec2.VersionSpec{})).OK(t)
		for version, want := range map[string]int{"1": 1, "2": 2, "$Default": 1, "$Latest": 2} {
			v := apitest.Call(ec2.ResolveLaunchTemplate(tx, region, id, version)).OK(t)
			apitest.Equal(t, version, v.Number, want)
			apitest.Equal(t, "fields", v.Data.Fields(), []string{"EbsOptimized", "NetworkInterfaces", "TagSpecifications", "SecurityGroupIds"})
			apitest.Equal(t, "groups", v.Data.AllSecurityGroupIDs(), []string{"sg-a", "sg-b"})
			apitest.Equal(t, "tags", v.Data.InstanceTags(), map[string]string{"team": "cfd"})
		}
		for _, version := range []string{"3", "0", "-1", "latest", ""} {
			_, err := ec2.ResolveLaunchTemplate(tx, region, id, version)
			apitest.WantNotFound(t, err, account.TypeLaunchTemplateVersion, id)
		}
	})
}

package account_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const (
	region = account.DefaultRegion
	policy = `{"Statement":[]}`
)

// inTx runs a test's body in one transaction of a new store.
func inTx(t *testing.T, body func(*store.Tx)) {
	t.Helper()
	if err := apitest.DB(t).Update(t.Context(), func(tx *store.Tx) error { body(tx); return nil }); err != nil {
		t.Fatal(err)
	}
}

func wantNotFound(t *testing.T, err error, typ, words string) {
	t.Helper()
	f, ok := errors.AsType[*fault.Error](err)
	if !ok || f.Kind != fault.KindNotFound || f.Resource.Type != typ || !strings.Contains(f.Message, words) {
		t.Errorf("got %v, want a missing %s and the words %q", err, typ, words)
	}
}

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

// Stored clusters name these ids.
func TestDefaultIDsNeverChange(t *testing.T) {
	apitest.Equal(t, "ids",
		[]string{account.DefaultVPCID(region), account.DefaultSubnets(region)[0].ID, account.DefaultSecurityGroupID(region)},
		[]string{"vpc-0bcb2053b5ea151ba", "subnet-0d383600f93a09391", "sg-0b735ab2441a3d671"})
}

func TestDefaultsNeedNoWrite(t *testing.T) {
	err := apitest.DB(t).View(t.Context(), func(tx *store.Tx) error {
		id := account.DefaultSubnets("eu-north-1")[1].ID
		subnet := apitest.Call(account.GetSubnet(tx, "eu-north-1", id)).OK(t)
		group := apitest.Call(account.GetSecurityGroup(tx, "eu-north-1", account.DefaultSecurityGroupID("eu-north-1"))).OK(t)
		apitest.Equal(t, "zone", subnet.Zone, "eu-north-1b")
		apitest.Equal(t, "VPC", group.VPCID, subnet.VPCID)
		_, err := account.GetSubnet(tx, region, id)
		wantNotFound(t, err, account.TypeSubnet, id)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAdopt(t *testing.T) {
	const profile = "arn:aws:iam::111122223333:instance-profile/team/nodes"
	inTx(t, func(tx *store.Tx) {
		for _, c := range []struct {
			id, typ string
			get     func(id string) error
		}{
			{"vpc-0123abcd", account.TypeVPC, func(id string) error { _, err := account.GetVPC(tx, region, id); return err }},
			{"subnet-0123abcd", account.TypeSubnet, func(id string) error { _, err := account.GetSubnet(tx, region, id); return err }},
			{"sg-0123abcd", account.TypeSecurityGroup, func(id string) error { _, err := account.GetSecurityGroup(tx, region, id); return err }},
			{"lt-0123abcd", account.TypeLaunchTemplate, func(id string) error { _, err := account.ResolveLaunchTemplate(tx, region, id, "17"); return err }},
			{profile, account.TypeInstanceProfile, func(id string) error { _, err := account.GetInstanceProfile(tx, id); return err }},
		} {
			wantNotFound(t, c.get(c.id), c.typ, "`muster adopt "+c.id+"`")
			adoptTwice(t, tx, region, c.id)
			if err := c.get(c.id); err != nil {
				t.Errorf("after adoption: %v", err)
			}
		}
		adoptTwice(t, tx, "eu-west-1", "subnet-0123abcd")
		apitest.Equal(t, "first region's zone", apitest.Call(account.GetSubnet(tx, region, "subnet-0123abcd")).OK(t).Zone, "us-east-1a")
		adoptTwice(t, tx, region, "fs-0123abcd")

		apitest.Equal(t, "alias before", apitest.Call(account.ImageAlias(tx, "ami-0123abcd")).OK(t), false)
		adoptTwice(t, tx, region, "ami-0123abcd")
		apitest.Equal(t, "alias after", apitest.Call(account.ImageAlias(tx, "ami-0123abcd")).OK(t), true)

		adopted := apitest.Call(account.GetInstanceProfile(tx, profile)).OK(t)
		apitest.Equal(t, "path and name", adopted.Path+" "+adopted.Name, "/team/ nodes")
		apitest.Equal(t, "problems", apitest.Call(account.PCSRoleProblems(tx, adopted)).OK(t), nil)

		if _, created, err := account.Adopt(tx, region, account.DefaultVPCID(region)); created || err != nil {
			t.Errorf("adopting the default VPC: created %v, error %v", created, err)
		}
		for _, id := range []string{"", "i-0123abcd", "subnet-", "sg-a/b", "arn:aws:iam::111122223333:role/x"} {
			if _, _, err := account.Adopt(tx, region, id); !fault.Is(err, fault.KindInvalid) || !strings.Contains(err.Error(), "subnet-") {
				t.Errorf("%q: got %v, want the forms listed", id, err)
			}
		}
	})
}

func adoptTwice(t *testing.T, tx *store.Tx, region, id string) {
	t.Helper()
	for _, want := range []bool{true, false} {
		if description, created, err := account.Adopt(tx, region, id); err != nil || created != want || description == "" {
			t.Errorf("adopt %s: got %q, %v, %v; want created %v", id, description, created, err, want)
		}
	}
}

func TestResolveLaunchTemplate(t *testing.T) {
	inTx(t, func(tx *store.Tx) {
		data := account.LaunchTemplateData{
			EbsOptimized:      new(false),
			SecurityGroupIDs:  []string{"sg-b"},
			NetworkInterfaces: []account.NetworkInterface{{Groups: []string{"sg-a", "sg-b"}}},
			TagSpecifications: []account.TagSpecification{
				{ResourceType: "instance", Tags: []account.Tag{{Key: "team", Value: "cfd"}}},
				{ResourceType: "volume", Tags: []account.Tag{{Key: "disk", Value: "yes"}}},
			},
		}
		id := apitest.Call(account.CreateLaunchTemplate(tx, region, "nodes", account.VersionSpec{Data: data}, nil)).OK(t).ID
		apitest.Call(account.CreateLaunchTemplateVersion(tx, region, id, "1", account.VersionSpec{})).OK(t)
		for version, want := range map[string]int{"1": 1, "2": 2, "$Default": 1, "$Latest": 2} {
			v := apitest.Call(account.ResolveLaunchTemplate(tx, region, id, version)).OK(t)
			apitest.Equal(t, version, v.Number, want)
			apitest.Equal(t, "fields", v.Data.Fields(), []string{"EbsOptimized", "NetworkInterfaces", "TagSpecifications", "SecurityGroupIds"})
			apitest.Equal(t, "groups", v.Data.AllSecurityGroupIDs(), []string{"sg-a", "sg-b"})
			apitest.Equal(t, "tags", v.Data.InstanceTags(), map[string]string{"team": "cfd"})
		}
		for _, version := range []string{"3", "0", "-1", "latest", ""} {
			_, err := account.ResolveLaunchTemplate(tx, region, id, version)
			wantNotFound(t, err, account.TypeLaunchTemplateVersion, id)
		}
	})
}

func TestPCSRoleProblems(t *testing.T) {
	inTx(t, func(tx *store.Tx) {
		for _, c := range []struct{ name, path, problem string }{
			{"AWSPCS-nodes", "/", ""},
			{"by-path", "/team/aws-pcs/", ""},
			{"plain", "/", "starts with AWSPCS"},
			{"empty", "", "no role"},
		} {
			arn := apitest.Call(account.CreateInstanceProfile(tx, region, c.name, "", nil)).OK(t).ARN
			if c.path != "" {
				apitest.Call(account.CreateRole(tx, region, account.RoleSpec{Name: c.name, Path: c.path, TrustPolicy: policy})).OK(t)
				if err := account.AddRoleToInstanceProfile(tx, c.name, c.name); err != nil {
					t.Fatal(err)
				}
			}
			profile := apitest.Call(account.GetInstanceProfile(tx, arn)).OK(t)
			got := strings.Join(apitest.Call(account.PCSRoleProblems(tx, profile)).OK(t), " ")
			if (got == "") != (c.problem == "") || !strings.Contains(got, c.problem) {
				t.Errorf("%s: got %q, want %q", c.name, got, c.problem)
			}
		}
		_, err := account.GetInstanceProfile(tx, "arn:aws:iam::000000000000:instance-profile/wrong-path/plain")
		wantNotFound(t, err, account.TypeInstanceProfile, "did you mean arn:aws:iam::000000000000:instance-profile/plain")
	})
}

func TestManagedSecret(t *testing.T) {
	inTx(t, func(tx *store.Tx) {
		put := func(value string) *account.Secret {
			return apitest.Call(account.PutManagedSecret(tx, region, "pcs!key", "", value)).OK(t)
		}
		first, repeat, changed := put("a"), put("a"), put("b")
		if repeat.VersionID != first.VersionID || changed.VersionID == first.VersionID || changed.ARN != first.ARN {
			t.Errorf("want one ARN, and a new version only for a new value: %+v, %+v, %+v", first, repeat, changed)
		}
		apitest.Equal(t, "value", apitest.Call(account.GetSecret(tx, region, first.ARN)).OK(t).Value, "b")
		for range 2 {
			if err := account.DeleteManagedSecret(tx, region, first.ARN); err != nil {
				t.Fatal(err)
			}
		}
		_, err := account.GetSecret(tx, region, "pcs!key")
		wantNotFound(t, err, account.TypeSecret, "pcs!key")
	})
}

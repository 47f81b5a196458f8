package filesystem

import (
	"net/netip"
	"slices"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// MountTarget is the record of an EFS file system's place in a zone. Nothing listens at its address.
type MountTarget struct {
	ID               string   `json:"id"`
	FileSystemID     string   `json:"fileSystemId"`
	SubnetID         string   `json:"subnetId"`
	VPCID            string   `json:"vpcId"`
	Zone             string   `json:"zone"`
	ZoneID           string   `json:"zoneId"`
	Address          string   `json:"address"`
	SecurityGroupIDs []string `json:"securityGroupIds,omitempty"`
	// Placed is false if the subnet was adopted, so that its zone and VPC are made up.
	Placed bool `json:"placed,omitempty"`
}

// CreateMountTarget adds a mount target. address and groupIDs may be empty.
func CreateMountTarget(tx *store.Tx, region, fileSystemID, subnetID, address string, groupIDs []string) (*MountTarget, error) {
	f, err := GetFileSystem(tx, region, ServiceEFS, fileSystemID)
	if err != nil {
		return nil, err
	}
	subnet, err := ec2.GetSubnet(tx, region, subnetID)
	if err != nil {
		return nil, err
	}
	target := MountTarget{
		ID: ids.EC2("fsmt"), FileSystemID: f.ID, SubnetID: subnet.ID, VPCID: subnet.VPCID,
		Zone: subnet.Zone, ZoneID: subnet.ZoneID, Placed: !subnet.Adopted,
	}
	if err := target.setGroups(tx, region, groupIDs); err != nil {
		return nil, err
	}
	if err := f.admit(target); err != nil {
		return nil, err
	}
	if target.Address, err = chooseAddress(tx, subnet, address); err != nil {
		return nil, err
	}
	f.MountTargets = append(f.MountTargets, target)
	return &target, f.save(tx)
}

func (t *MountTarget) setGroups(tx *store.Tx, region string, groupIDs []string) error {
	const maxGroups = 5
	if t.SecurityGroupIDs = groupIDs; len(groupIDs) == 0 {
		t.SecurityGroupIDs = []string{ec2.DefaultGroupOf(region, t.VPCID)}
	}
	return ec2.CheckGroups(tx, region, "SecurityGroups", groupIDs, maxGroups)
}

func (f *FileSystem) admit(target MountTarget) error {
	if only := f.EFS.AvailabilityZoneName; only != "" && target.Placed && target.Zone != only {
		return fault.Invalid("SubnetId", "%s is in %s, and %s is only in %s; give a subnet there", target.SubnetID, target.Zone, f.ID, only)
	}
	for _, other := range f.MountTargets {
		if other.SubnetID == target.SubnetID || other.Placed && target.Placed && (other.Zone == target.Zone || other.VPCID != target.VPCID) {
			return fault.Conflict(fault.Resource{Type: account.TypeMountTarget, ID: other.ID},
				"%s has the mount target %s in %s of %s, and can have one in each zone of one VPC; give a subnet in another of its zones",
				f.ID, other.ID, other.Zone, other.VPCID)
		}
	}
	return nil
}

func chooseAddress(tx *store.Tx, subnet *ec2.Subnet, asked string) (string, error) {
	targets, err := listMountTargets(tx, subnet.Region)
	if err != nil {
		return "", err
	}
	taken := map[string]bool{}
	for _, target := range targets {
		taken[target.Address] = taken[target.Address] || target.SubnetID == subnet.ID
	}
	block, err := netip.ParsePrefix(subnet.CIDR)
	if err != nil {
		return "", err
	}
	if asked != "" {
		address, err := netip.ParseAddr(asked)
		if err != nil || !address.Is4() || !subnet.Adopted && !block.Contains(address) || taken[asked] {
			return "", fault.Invalid("IpAddress", "%q is not a free address in %s; give one, or leave it out", asked, block)
		}
		return asked, nil
	}
	// EC2 keeps the first four of a subnet.
	for address := block.Addr().Next().Next().Next().Next(); block.Contains(address.Next()); address = address.Next() {
		if !taken[address.String()] {
			return address.String(), nil
		}
	}
	return "", fault.Invalid("SubnetId", "%s has no free address; give a larger subnet", subnet.ID)
}

func listMountTargets(tx *store.Tx, region string) (targets []MountTarget, err error) {
	all, err := ListFileSystems(tx, region, ServiceEFS)
	for _, f := range all {
		targets = append(targets, f.MountTargets...)
	}
	return targets, err
}

// GetMountTarget returns the mount target with an id.
func GetMountTarget(tx *store.Tx, region, id string) (*MountTarget, error) {
	targets, err := listMountTargets(tx, region)
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(targets, func(t MountTarget) bool { return t.ID == id }); at >= 0 {
		return &targets[at], nil
	}
	return nil, account.Missing(account.TypeMountTarget, region, id)
}

// changeMountTarget calls change with a mount target's file system and its position there.
func changeMountTarget(tx *store.Tx, region, id string, change func(f *FileSystem, at int) error) error {
	target, err := GetMountTarget(tx, region, id)
	if err != nil {
		return err
	}
	f, err := GetFileSystem(tx, region, ServiceEFS, target.FileSystemID)
	if err != nil {
		return err
	}
	if err := change(f, slices.IndexFunc(f.MountTargets, func(t MountTarget) bool { return t.ID == id })); err != nil {
		return err
	}
	return f.save(tx)
}

// SetMountTargetGroups replaces a mount target's security groups. None means its VPC's default one.
func SetMountTargetGroups(tx *store.Tx, region, id string, groupIDs []string) error {
	return changeMountTarget(tx, region, id, func(f *FileSystem, at int) error { return f.MountTargets[at].setGroups(tx, region, groupIDs) })
}

// DeleteMountTarget deletes a mount target. Nodes keep their mounts.
func DeleteMountTarget(tx *store.Tx, region, id string) error {
	return changeMountTarget(tx, region, id, func(f *FileSystem, at int) error {
		f.MountTargets = slices.Delete(f.MountTargets, at, at+1)
		return nil
	})
}

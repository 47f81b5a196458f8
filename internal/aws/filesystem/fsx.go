package filesystem

import (
	"bytes"
	"cmp"
	"encoding/json"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/partition"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// FirstLustre is the deployment type of a Lustre file system that names none.
// Its mount name is always "fsx".
const FirstLustre = "SCRATCH_1"

// CreateFSx makes a file system of type Lustre or OpenZFS. A repeat with the
// same token, which may be empty, returns the first one.
func CreateFSx(tx *store.Tx, region, token, typ string, spec FSxSpec, tags []account.Tag) (*FileSystem, error) {
	if err := spec.check(token, typ); err != nil {
		return nil, err
	}
	if first, err := withToken(tx, region, ServiceFSx, token); err != nil || first != nil {
		if err == nil && (first.Type != typ || !first.FSx.equal(spec)) {
			err = fault.Exists(fault.Resource{Type: account.TypeClientToken, ID: token}, "the token %q made %s with other settings; give a new token", token, first.ID)
		}
		return first, err
	}
	f := &FileSystem{Record: account.NewRecord(region, ids.EC2("fs")), Type: typ, Token: token, FSx: spec}
	for _, id := range spec.SubnetIDs {
		subnet, err := ec2.GetSubnet(tx, region, id)
		if err != nil {
			return nil, err
		}
		f.VPCID = subnet.VPCID
	}
	if err := ec2.CheckGroups(tx, region, "SecurityGroupIds", spec.SecurityGroupIDs, 50); err != nil {
		return nil, err
	}
	if typ == OpenZFS {
		f.RootVolumeID = ids.EC2("fsvol")
	} else if lustre := spec.LustreConfiguration; lustre != nil && cmp.Or(lustre.DeploymentType, FirstLustre) != FirstLustre {
		f.MountName = ids.Lower(8)
	}
	return f, putFileSystem(tx, f, tags)
}

// UpdateFSx replaces a file system's settings. Its subnets, its security groups and its mount name stay.
func UpdateFSx(tx *store.Tx, region, id string, spec FSxSpec) error {
	f, err := GetFileSystem(tx, region, ServiceFSx, id)
	if err != nil {
		return err
	}
	spec.SubnetIDs, spec.SecurityGroupIDs = f.FSx.SubnetIDs, f.FSx.SecurityGroupIDs
	if err := spec.check("", f.Type); err != nil {
		return err
	}
	f.FSx = spec
	return f.save(tx)
}

// equal compares as stored, where an empty list is no list.
func (s FSxSpec) equal(other FSxSpec) bool {
	a, _ := json.Marshal(s) // plain data always marshals
	b, _ := json.Marshal(other)
	return bytes.Equal(a, b)
}

func (s FSxSpec) check(token, typ string) error {
	const maxToken = 63
	var bad fault.List
	if token != "" && !account.Printable(token, maxToken) {
		bad.Add("ClientRequestToken", "must be 1 to %d printable ASCII characters", maxToken)
	}
	fault.OneOfIfSet(&bad, "StorageType", s.StorageType, "SSD", "HDD", "INTELLIGENT_TIERING")
	fault.OneOfIfSet(&bad, "NetworkType", s.NetworkType, "IPV4", "DUAL")
	if s.StorageCapacity < 1 && s.StorageType != "INTELLIGENT_TIERING" {
		bad.Add("StorageCapacity", "is required, in GiB, such as 1200")
	}
	subnetCount := 1
	switch lustre, zfs := s.LustreConfiguration, s.OpenZFSConfiguration; {
	case typ != Lustre && typ != OpenZFS:
		bad.Add("FileSystemType", "must be LUSTRE or OPENZFS, which are all that Muster has, not %q", typ)
	case typ == Lustre && zfs != nil:
		bad.Add("OpenZFSConfiguration", "is not for the type LUSTRE; remove it")
	case typ == OpenZFS && lustre != nil:
		bad.Add("LustreConfiguration", "is not for the type OPENZFS; remove it")
	case typ == OpenZFS && zfs == nil:
		bad.Add("OpenZFSConfiguration", "is required, with a DeploymentType and a ThroughputCapacity")
	case zfs != nil:
		fault.OneOfIfSet(&bad, "OpenZFSConfiguration.DeploymentType", zfs.DeploymentType, "SINGLE_AZ_1", "SINGLE_AZ_2", "SINGLE_AZ_HA_1", "SINGLE_AZ_HA_2", "MULTI_AZ_1")
		if zfs.DeploymentType == "MULTI_AZ_1" {
			subnetCount = 2
		}
	case lustre != nil:
		lustre.check(&bad)
	}
	if len(s.SubnetIDs) != subnetCount {
		bad.Add("SubnetIds", "must have %d for this deployment type, not %d", subnetCount, len(s.SubnetIDs))
	}
	return bad.Err()
}

func (s LustreSpec) check(bad *fault.List) {
	const prefix = "LustreConfiguration."
	fault.OneOfIfSet(bad, prefix+"DeploymentType", s.DeploymentType, FirstLustre, "SCRATCH_2", "PERSISTENT_1", "PERSISTENT_2")
	fault.OneOfIfSet(bad, prefix+"DataCompressionType", s.DataCompressionType, "NONE", "LZ4")
	fault.OneOfIfSet(bad, prefix+"DriveCacheType", s.DriveCacheType, "NONE", "READ")
	// These are refused, since jobs would find their input missing and their output never exported.
	for _, link := range [][2]string{{"ImportPath", s.ImportPath}, {"ExportPath", s.ExportPath}} {
		if link[1] != "" {
			bad.Add(prefix+link[0], "links the file system to S3, which Muster cannot do; remove it, and copy the files with `aws s3 sync` on a node")
		}
	}
}

// LustreMountName is what follows the colon and the slash in a Lustre mount's source.
func (f *FileSystem) LustreMountName() string { return cmp.Or(f.MountName, "fsx") }

// FSxDNSName is the host name in an FSx mount's source. Mounts read the id from it, and it does not resolve.
func (f *FileSystem) FSxDNSName() string {
	name := f.ID + ".fsx." + f.Region + ".amazonaws.com"
	if partition.Of(f.Region) == "aws-cn" {
		name += ".cn"
	}
	return name
}

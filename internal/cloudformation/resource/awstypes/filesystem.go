package awstypes

import (
	"cmp"
	"context"

	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const plainDirectory = "a file system is a plain directory on the host's disk"

// synced makes the shares follow each change to the records of file systems. A
// repeated call finds the records changed already, and finishes that work.
type synced struct {
	resource.Handler
	storage filesystem.Storage
}

func (s synced) sync(ctx context.Context, r resource.Request, err error) error {
	if err != nil {
		return err
	}
	return s.storage.Sync(context.WithoutCancel(ctx), r.Region)
}

// Create implements resource.Handler. If only the share failed, the result names the record that is left.
func (s synced) Create(ctx context.Context, r resource.Request) (resource.Result, error) {
	result, err := s.Handler.Create(ctx, r)
	if err != nil {
		return resource.Result{}, err
	}
	model, err := schema.Decode(result.Properties)
	result.Identifier, _ = model[r.Schema.Identifier[0]].(string)
	return result, s.sync(ctx, r, err)
}

// Update implements resource.Handler.
func (s synced) Update(ctx context.Context, r resource.Request) (resource.Result, error) {
	result, err := s.Handler.Update(ctx, r)
	return result, s.sync(ctx, r, err)
}

// Delete implements resource.Handler.
func (s synced) Delete(ctx context.Context, r resource.Request) error {
	return s.sync(ctx, r, s.Handler.Delete(ctx, r))
}

type efs struct {
	filesystem.EFSSpec
	ID           string `json:"FileSystemId"`
	ARN          string `json:"Arn"`
	BackupPolicy struct{ Status string }
	Tags         tags `json:"FileSystemTags"`
}

func (p *efs) spec() filesystem.EFSSpec {
	spec := p.EFSSpec
	spec.Backup = p.BackupPolicy.Status == "ENABLED"
	return spec
}

func efsType(storage filesystem.Storage) resource.Type {
	onOrOff := schema.Enum("ENABLED", "DISABLED")
	properties := schema.Properties{
		"AvailabilityZoneName": fixed(), "Encrypted": schema.Boolean().CreateOnly(), "KmsKeyId": fixed(),
		"PerformanceMode": schema.Enum("generalPurpose", "maxIO").CreateOnly(),
		"ThroughputMode":  schema.Enum("bursting", "provisioned", "elastic"), "ProvisionedThroughputInMibps": schema.Number(),
		"BackupPolicy":     schema.Object(schema.Properties{"Status": onOrOff.Required()}),
		"FileSystemPolicy": schema.Document(), "BypassPolicyLockoutSafetyCheck": schema.Boolean(),
		"FileSystemProtection": schema.Object(schema.Properties{"ReplicationOverwriteProtection": onOrOff}),
		"LifecyclePolicies":    schema.List(schema.Object(membersOf[filesystem.LifecyclePolicy]())),
	}
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::EFS::FileSystem", Description: "A directory that nodes share.", Identifier: []string{"FileSystemId"},
			Properties: withIdle(properties, plainDirectory, schema.Properties{
				"FileSystemId": output(), "Arn": output(), "FileSystemTags": schema.TagList(),
				"ReplicationConfiguration": schema.Any().Refused("asks for a second copy of the files, which Muster cannot keep; remove it"),
			}),
		},
		Handler: synced{storage: storage, Handler: resource.Stored[efs]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *efs) error {
				made, err := filesystem.CreateEFS(tx, call.Region, ids.Hex(32), p.spec(), p.Tags)
				if err == nil {
					p.ID, p.ARN = made.ID, made.ARN(filesystem.ServiceEFS)
				}
				return err
			},
			OnUpdate: func(tx *store.Tx, call resource.Call, old, p *efs) error {
				return cmp.Or(
					errorOf(filesystem.UpdateEFS(tx, call.Region, p.ID, func(spec *filesystem.EFSSpec) { *spec = p.spec() })),
					filesystem.TagFileSystem(tx, call.Region, filesystem.ServiceEFS, p.ID, p.Tags, old.Tags.removedIn(p.Tags)),
				)
			},
			OnRead: func(tx *store.Tx, region string, p *efs) error {
				return errorOf(filesystem.GetFileSystem(tx, region, filesystem.ServiceEFS, p.ID))
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *efs) error {
				return filesystem.DeleteFileSystem(tx, call.Region, filesystem.ServiceEFS, p.ID)
			},
		}},
	}
}

type mountTarget struct {
	ID             string `json:"Id"`
	FileSystemID   string `json:"FileSystemId"`
	SubnetID       string `json:"SubnetId"`
	Address        string `json:"IpAddress"`
	SecurityGroups []string
}

func mountTargetType(storage filesystem.Storage) resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::EFS::MountTarget", Description: "A record of a file system's place in a zone.", Identifier: []string{"Id"},
			Properties: schema.Properties{
				"Id": output(), "FileSystemId": parent(), "SubnetId": parent(), "SecurityGroups": schema.Strings().Required(),
				"IpAddress": fixed().Attribute(), "Ipv6Address": fixed(), "IpAddressType": schema.Enum("IPV4_ONLY", "IPV6_ONLY", "DUAL_STACK").CreateOnly(),
			},
		},
		// A share's label says whether the file system has a mount target.
		Handler: synced{storage: storage, Handler: resource.Stored[mountTarget]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *mountTarget) error {
				made, err := filesystem.CreateMountTarget(tx, call.Region, p.FileSystemID, p.SubnetID, p.Address, p.SecurityGroups)
				if err == nil {
					p.ID, p.Address = made.ID, made.Address
				}
				return err
			},
			OnUpdate: func(tx *store.Tx, call resource.Call, _, p *mountTarget) error {
				return filesystem.SetMountTargetGroups(tx, call.Region, p.ID, p.SecurityGroups)
			},
			OnRead: func(tx *store.Tx, region string, p *mountTarget) error {
				return errorOf(filesystem.GetMountTarget(tx, region, p.ID))
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *mountTarget) error {
				return filesystem.DeleteMountTarget(tx, call.Region, p.ID)
			},
		}},
	}
}

type fsx struct {
	filesystem.FSxSpec
	ID                       string `json:"Id"`
	Type                     string `json:"FileSystemType"`
	ARN                      string `json:"ResourceARN"`
	RootVolumeID             string `json:"RootVolumeId"`
	DNSName, LustreMountName string
	Tags                     tags
}

func fsxType(storage filesystem.Storage) resource.Type {
	const (
		linksToS3 = "links the file system to S3, which Muster cannot do; remove it, and copy the files with `aws s3 sync` on a node"
		otherKind = "is for a kind of file system that Muster lacks; use LUSTRE or OPENZFS"
	)
	lustre := membersOf[filesystem.LustreSpec]("LogConfiguration", "RootSquashConfiguration")
	lustre["ImportPath"], lustre["ExportPath"] = schema.String().Refused(linksToS3), schema.String().Refused(linksToS3)
	zfs := membersOf[filesystem.OpenZFSSpec]()
	zfs["DeploymentType"], zfs["Options"] = schema.String().Required(), schema.Strings()
	properties := schema.Properties{
		"StorageCapacity": schema.Integer(), "StorageType": schema.String(), "FileSystemTypeVersion": schema.String(), "NetworkType": schema.String(),
		"KmsKeyId": fixed(), "SecurityGroupIds": schema.Strings().CreateOnly(),
		"LustreConfiguration": schema.Object(lustre), "OpenZFSConfiguration": schema.Object(zfs),
	}
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::FSx::FileSystem", Description: "A directory that nodes share.", Identifier: []string{"Id"},
			Properties: withIdle(properties, plainDirectory, schema.Properties{
				"Id": output(), "ResourceARN": output(), "DNSName": output(), "LustreMountName": output(), "RootVolumeId": output(),
				"FileSystemType": schema.Enum(filesystem.Lustre, filesystem.OpenZFS).Required().CreateOnly(),
				"SubnetIds":      schema.Strings().Required().CreateOnly(), "Tags": schema.TagList(),
				"BackupId":           fixed().Refused("names a backup, and Muster has none, so the file system would be empty; remove it"),
				"OntapConfiguration": schema.Any().Refused(otherKind), "WindowsConfiguration": schema.Any().Refused(otherKind),
			}),
		},
		Handler: synced{storage: storage, Handler: resource.Stored[fsx]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *fsx) error {
				made, err := filesystem.CreateFSx(tx, call.Region, "", p.Type, p.FSxSpec, p.Tags)
				if err != nil {
					return err
				}
				p.ID, p.ARN, p.DNSName, p.RootVolumeID = made.ID, made.ARN(filesystem.ServiceFSx), made.FSxDNSName(), made.RootVolumeID
				if p.Type == filesystem.Lustre {
					p.LustreMountName = made.LustreMountName()
				}
				return nil
			},
			OnUpdate: func(tx *store.Tx, call resource.Call, old, p *fsx) error {
				return cmp.Or(
					filesystem.UpdateFSx(tx, call.Region, p.ID, p.FSxSpec),
					filesystem.TagFileSystem(tx, call.Region, filesystem.ServiceFSx, p.ID, p.Tags, old.Tags.removedIn(p.Tags)),
				)
			},
			OnRead: func(tx *store.Tx, region string, p *fsx) error {
				return errorOf(filesystem.GetFileSystem(tx, region, filesystem.ServiceFSx, p.ID))
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *fsx) error {
				return filesystem.DeleteFileSystem(tx, call.Region, filesystem.ServiceFSx, p.ID)
			},
		}},
	}
}

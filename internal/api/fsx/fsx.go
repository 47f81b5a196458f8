// Package fsx serves Amazon FSx for Lustre and for OpenZFS: file systems and their tags.
package fsx

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

type service struct {
	filesystem.Storage
	log *slog.Logger
}

type empty struct{}

// New returns the service for the signing name "fsx".
func New(storage filesystem.Storage, log *slog.Logger) wire.Service {
	s := service{storage, log}
	return &awsjson.Service{
		Target: "AWSSimbaAPIService_v20180301", Version: "1.1", Fault: wireError, Log: log,
		Operations: map[string]awsjson.Operation{
			"CreateFileSystem":    awsjson.Op(s.create),
			"DescribeFileSystems": awsjson.OpOn(onAll, s.describe).ForRoles(),
			"DeleteFileSystem":    awsjson.Op(s.delete),
			"TagResource":         awsjson.Op(s.tag),
			"UntagResource":       awsjson.Op(s.untag),
			"ListTagsForResource": awsjson.OpOn(s.onTags, s.listTags).ForRoles(),
		},
	}
}

func wireError(f *fault.Error) awsjson.Error {
	code := "BadRequest"
	switch typ := f.Resource.Type; {
	case f.Kind == fault.KindNotFound && typ == account.TypeFileSystem:
		code = "FileSystemNotFound"
	case f.Kind == fault.KindNotFound && typ == typeTagged:
		code = "ResourceNotFound"
	case f.Kind == fault.KindNotFound:
		code = "InvalidNetworkSettings"
	case f.Kind == fault.KindExists:
		code = "IncompatibleParameterError"
	case f.Kind == fault.KindQuota && typ == account.TypeFileSystem:
		code = "ServiceLimitExceeded"
	}
	return awsjson.Error{Status: http.StatusBadRequest, Body: awsjson.ErrorBody{Type: code, Message: f.Message}}
}

type fileSystem struct {
	filesystem.FSxSpec
	OwnerID                                         string `json:"OwnerId"`
	ID                                              string `json:"FileSystemId"`
	VPCID                                           string `json:"VpcId"`
	FileSystemType, Lifecycle, DNSName, ResourceARN string
	CreationTime                                    int64
	Tags                                            []tag
	// These hide the request's members of the same names.
	Lustre  *lustre  `json:"LustreConfiguration,omitempty"`
	OpenZFS *openZFS `json:"OpenZFSConfiguration,omitempty"`
}

type lustre struct {
	filesystem.LustreSpec
	MountName string
}

type openZFS struct {
	filesystem.OpenZFSSpec
	RootVolumeID string `json:"RootVolumeId"`
}

// toWire shows a file system of no type as Lustre, which is what scripts look up.
func toWire(f *filesystem.FileSystem) fileSystem {
	out := fileSystem{
		FSxSpec: f.FSx, OwnerID: account.ID, ID: f.ID, VPCID: cmp.Or(f.VPCID, ec2.DefaultVPCID(f.Region)),
		FileSystemType: cmp.Or(f.Type, filesystem.Lustre), Lifecycle: "AVAILABLE", DNSName: f.FSxDNSName(), ResourceARN: f.ARN(filesystem.ServiceFSx),
		CreationTime: f.CreatedAt.Unix(), Tags: tagsOf(f),
	}
	out.StorageType = cmp.Or(out.StorageType, "SSD")
	out.SecurityGroupIDs = nil // FSx does not return them
	if f.Type == filesystem.OpenZFS {
		out.OpenZFS = &openZFS{*f.FSx.OpenZFSConfiguration, f.RootVolumeID}
		out.OpenZFS.RootVolumeConfiguration = nil // nor this
		return out
	}
	out.Lustre = &lustre{*cmp.Or(f.FSx.LustreConfiguration, new(filesystem.LustreSpec)), f.LustreMountName()}
	out.Lustre.DeploymentType = cmp.Or(out.Lustre.DeploymentType, filesystem.FirstLustre)
	return out
}

type createInput struct {
	filesystem.FSxSpec
	ClientRequestToken string
	FileSystemType     string `wire:"required"`
	Tags               []account.Tag
}

type createOutput struct{ FileSystem fileSystem }

func (s service) create(ctx context.Context, r *wire.Request, in createInput) (createOutput, error) {
	var f *filesystem.FileSystem
	err := s.Change(ctx, r.Region, func(tx *store.Tx) (err error) {
		f, err = filesystem.CreateFSx(tx, r.Region, in.ClientRequestToken, in.FileSystemType, in.FSxSpec, in.Tags)
		return err
	})
	if err != nil {
		return createOutput{}, err
	}
	s.log.Info("created a file system", "id", f.ID, "type", f.Type, "notices", f.Notices())
	return createOutput{toWire(f)}, nil
}

type paging struct {
	MaxResults int
	NextToken  string
}

type describeInput struct {
	paging
	IDs []string `json:"FileSystemIds"`
}

type describeOutput struct {
	FileSystems []fileSystem
	NextToken   string `json:",omitempty"`
}

func (s service) describe(ctx context.Context, r *wire.Request, in describeInput) (out describeOutput, err error) {
	const maxIDs = 50
	if len(in.IDs) > maxIDs {
		return out, fault.Invalid("FileSystemIds", "has %d ids; give at most %d", len(in.IDs), maxIDs)
	}
	all, err := store.Read(ctx, s.DB, func(tx *store.Tx) (named []*filesystem.FileSystem, _ error) {
		if len(in.IDs) == 0 {
			return filesystem.ListFileSystems(tx, r.Region, filesystem.ServiceFSx)
		}
		for _, id := range in.IDs {
			f, err := filesystem.GetFileSystem(tx, r.Region, filesystem.ServiceFSx, id)
			if err != nil {
				return nil, err
			}
			named = append(named, f)
		}
		return named, nil
	})
	if err != nil {
		return out, err
	}
	var listed []fileSystem
	for _, f := range all {
		listed = append(listed, toWire(f))
	}
	out.FileSystems, out.NextToken, err = account.Page(listed, func(f fileSystem) string { return f.ID }, "NextToken", in.NextToken, in.MaxResults)
	return out, err
}

type deleteInput struct {
	ID                   string `json:"FileSystemId" wire:"required"`
	ClientRequestToken   string
	LustreConfiguration  finalBackup
	OpenZFSConfiguration struct {
		finalBackup
		// Options can only ask that child volumes and snapshots go too, and there are none.
		Options []string
	}
}

type finalBackup struct {
	SkipFinalBackup *bool
	FinalBackupTags []account.Tag
}

func (b finalBackup) wanted() bool {
	if b.SkipFinalBackup != nil {
		return !*b.SkipFinalBackup
	}
	return len(b.FinalBackupTags) > 0
}

type deleteOutput struct {
	ID        string `json:"FileSystemId"`
	Lifecycle string
}

func (s service) delete(ctx context.Context, r *wire.Request, in deleteInput) (deleteOutput, error) {
	if in.LustreConfiguration.wanted() || in.OpenZFSConfiguration.wanted() {
		return deleteOutput{}, fault.Invalid("SkipFinalBackup", "Muster takes no backups, so it has deleted nothing; copy what you need, and set this to true")
	}
	return deleteOutput{in.ID, "DELETING"}, s.Change(ctx, r.Region, func(tx *store.Tx) error {
		return filesystem.DeleteFileSystem(tx, r.Region, filesystem.ServiceFSx, in.ID)
	})
}

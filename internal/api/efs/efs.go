// Package efs serves Amazon EFS: file systems, their mount targets and their tags.
package efs

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/restjson"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const available = "available"

type service struct {
	filesystem.Storage
	log *slog.Logger
}

type empty struct{}

// New returns the service for the signing name "elasticfilesystem".
func New(storage filesystem.Storage, log *slog.Logger) wire.Service {
	s := service{storage, log}
	const systems, targets, tags = " /2015-02-01/file-systems", " /2015-02-01/mount-targets", " /2015-02-01/resource-tags/*"
	return &restjson.Service{Name: "EFS", Fault: wireError, Log: log, Operations: []restjson.Operation{
		restjson.Op("CreateFileSystem", "POST"+systems, http.StatusCreated, s.create),
		restjson.OpOn("DescribeFileSystems", "GET"+systems, http.StatusOK, s.onListing, s.describe).ForRoles(),
		restjson.Op("UpdateFileSystem", "PUT"+systems+"/*", http.StatusAccepted, s.update),
		restjson.Op("DeleteFileSystem", "DELETE"+systems+"/*", http.StatusNoContent, s.delete),
		restjson.OpOn("DescribeLifecycleConfiguration", "GET"+systems+"/*/lifecycle-configuration", http.StatusOK, s.onFileSystem, s.describeLifecycle).ForRoles(),
		restjson.Op("PutLifecycleConfiguration", "PUT"+systems+"/*/lifecycle-configuration", http.StatusOK, s.putLifecycle),
		restjson.OpOn("DescribeBackupPolicy", "GET"+systems+"/*/backup-policy", http.StatusOK, s.onFileSystem, s.describeBackup).ForRoles(),
		restjson.Op("PutBackupPolicy", "PUT"+systems+"/*/backup-policy", http.StatusOK, s.putBackup),
		restjson.Op("CreateMountTarget", "POST"+targets, http.StatusOK, s.createTarget),
		restjson.OpOn("DescribeMountTargets", "GET"+targets, http.StatusOK, s.onTargets, s.describeTargets).ForRoles(),
		restjson.OpOn("DescribeMountTargetSecurityGroups", "GET"+targets+"/*/security-groups", http.StatusOK, s.onTarget, s.describeTargetGroups).ForRoles(),
		restjson.Op("ModifyMountTargetSecurityGroups", "PUT"+targets+"/*/security-groups", http.StatusNoContent, s.modifyTargetGroups),
		restjson.Op("DeleteMountTarget", "DELETE"+targets+"/*", http.StatusNoContent, s.deleteTarget),
		restjson.Op("TagResource", "POST"+tags, http.StatusOK, s.tag),
		restjson.Op("UntagResource", "DELETE"+tags, http.StatusOK, s.untag),
		restjson.OpOn("ListTagsForResource", "GET"+tags, http.StatusOK, s.onTags, s.listTags).ForRoles(),
	}}
}

func wireError(f *fault.Error) restjson.Error {
	is := func(kind fault.Kind, typ string) bool { return f.Kind == kind && f.Resource.Type == typ }
	switch {
	case is(fault.KindNotFound, account.TypeFileSystem):
		return restjson.Error{Status: http.StatusNotFound, Code: "FileSystemNotFound"}
	case is(fault.KindNotFound, account.TypeMountTarget):
		return restjson.Error{Status: http.StatusNotFound, Code: "MountTargetNotFound"}
	case is(fault.KindNotFound, account.TypeSubnet):
		return restjson.Error{Status: http.StatusBadRequest, Code: "SubnetNotFound"}
	case is(fault.KindNotFound, account.TypeSecurityGroup):
		return restjson.Error{Status: http.StatusBadRequest, Code: "SecurityGroupNotFound"}
	case is(fault.KindExists, account.TypeFileSystem):
		return restjson.Error{Status: http.StatusConflict, Code: "FileSystemAlreadyExists", Members: map[string]string{"FileSystemId": f.Resource.ID}}
	case is(fault.KindConflict, account.TypeFileSystem):
		return restjson.Error{Status: http.StatusConflict, Code: "FileSystemInUse"}
	case is(fault.KindConflict, account.TypeMountTarget):
		return restjson.Error{Status: http.StatusConflict, Code: "MountTargetConflict"}
	case is(fault.KindQuota, account.TypeFileSystem):
		return restjson.Error{Status: http.StatusForbidden, Code: "FileSystemLimitExceeded"}
	}
	return restjson.Error{Status: http.StatusBadRequest, Code: "BadRequest"}
}

// idOf takes an id or an ARN, as EFS does.
func idOf(name string) string {
	if strings.HasPrefix(name, "arn:") {
		return name[strings.LastIndex(name, "/")+1:]
	}
	return name
}

func (s service) find(ctx context.Context, region, name string) (*filesystem.FileSystem, error) {
	return store.Read(ctx, s.DB, func(tx *store.Tx) (*filesystem.FileSystem, error) {
		return filesystem.GetFileSystem(tx, region, filesystem.ServiceEFS, idOf(name))
	})
}

type fileSystem struct {
	OwnerID                         string `json:"OwnerId"`
	ID                              string `json:"FileSystemId"`
	ARN                             string `json:"FileSystemArn"`
	CreationToken, LifeCycleState   string
	CreationTime                    int64
	Name                            string `json:",omitempty"`
	NumberOfMountTargets            int
	SizeInBytes                     struct{ Value int64 }
	PerformanceMode, ThroughputMode string
	Encrypted                       bool
	KMSKeyID                        string  `json:"KmsKeyId,omitempty"`
	ProvisionedThroughputInMibps    float64 `json:",omitempty"`
	ZoneName                        string  `json:"AvailabilityZoneName,omitempty"`
	ZoneID                          string  `json:"AvailabilityZoneId,omitempty"`
	Tags                            []tag
}

func toWire(f *filesystem.FileSystem) fileSystem {
	zone := f.EFS.Zone(f.Region)
	return fileSystem{
		OwnerID: account.ID, ID: f.ID, ARN: f.ARN(filesystem.ServiceEFS), CreationToken: cmp.Or(f.Token, f.ID), LifeCycleState: available,
		CreationTime: f.CreatedAt.Unix(), Name: f.Tags["Name"], NumberOfMountTargets: len(f.MountTargets),
		PerformanceMode: cmp.Or(f.EFS.PerformanceMode, "generalPurpose"), ThroughputMode: cmp.Or(f.EFS.ThroughputMode, "bursting"),
		Encrypted: f.EFS.Encrypted, KMSKeyID: f.EFS.KMSKeyID, ProvisionedThroughputInMibps: f.EFS.ProvisionedThroughputInMibps,
		ZoneName: zone.Name, ZoneID: zone.ID, Tags: tagsOf(f),
	}
}

type createInput struct {
	filesystem.EFSSpec
	CreationToken string `wire:"required"`
	Tags          []account.Tag
}

func (s service) create(ctx context.Context, r *wire.Request, in createInput) (fileSystem, error) {
	var f *filesystem.FileSystem
	err := s.Change(ctx, r.Region, func(tx *store.Tx) (err error) {
		f, err = filesystem.CreateEFS(tx, r.Region, in.CreationToken, in.EFSSpec, in.Tags)
		return err
	})
	if err != nil {
		return fileSystem{}, err
	}
	s.log.Info("created a file system", "id", f.ID, "type", f.Type, "notices", f.Notices())
	return toWire(f), nil
}

type paging struct {
	MaxItems int    `json:"-" rest:"MaxItems"`
	Marker   string `json:"-" rest:"Marker"`
}

type markers struct {
	Marker     string `json:",omitempty"`
	NextMarker string `json:",omitempty"`
}

type describeInput struct {
	paging
	CreationToken string `json:"-" rest:"CreationToken"`
	ID            string `json:"-" rest:"FileSystemId"`
}

type describeOutput struct {
	markers
	FileSystems []fileSystem
}

func (s service) describe(ctx context.Context, r *wire.Request, in describeInput) (out describeOutput, err error) {
	all, err := store.Read(ctx, s.DB, func(tx *store.Tx) ([]*filesystem.FileSystem, error) {
		if in.ID == "" {
			return filesystem.ListFileSystems(tx, r.Region, filesystem.ServiceEFS)
		}
		f, err := filesystem.GetFileSystem(tx, r.Region, filesystem.ServiceEFS, idOf(in.ID))
		return []*filesystem.FileSystem{f}, err
	})
	if err != nil {
		return out, err
	}
	var listed []fileSystem
	for _, f := range all {
		listed = append(listed, toWire(f))
	}
	listed = slices.DeleteFunc(listed, func(f fileSystem) bool { return in.CreationToken != "" && f.CreationToken != in.CreationToken })
	out.Marker = in.Marker
	out.FileSystems, out.NextMarker, err = account.Page(listed, func(f fileSystem) string { return f.ID }, "Marker", in.Marker, in.MaxItems)
	return out, err
}

// named is a request about the resource in its path.
type named struct {
	ID string `json:"-" rest:"*"`
}

func (s service) delete(ctx context.Context, r *wire.Request, in named) (empty, error) {
	return empty{}, s.Change(ctx, r.Region, func(tx *store.Tx) error {
		return filesystem.DeleteFileSystem(tx, r.Region, filesystem.ServiceEFS, idOf(in.ID))
	})
}

// Package filesystem keeps EFS and FSx file systems, and has a provider give each its files.
package filesystem

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/provider"
)

// The types of file system. An adopted one, or an operator's directory, has
// none: its id does not say which it was, so it serves as any.
const (
	EFS     = "EFS"
	Lustre  = "LUSTRE"
	OpenZFS = "OPENZFS"
)

// MaxFileSystems is the most that a region can have.
const MaxFileSystems = 1000

// FileSystem is a shared directory. Storage gives each its files.
type FileSystem struct {
	account.Record
	Type string `json:"type,omitempty"`
	// Token is the client's, and makes a repeated creation harmless.
	Token string            `json:"token,omitempty"`
	Tags  map[string]string `json:"tags,omitempty"`
	// HostDir marks an operator's directory, which is in every region. muster.yaml alone decides it.
	HostDir bool `json:"-"`
	// Deleted marks one that is gone, but whose files may not have been moved to the share KeptAs yet.
	Deleted bool   `json:"deleted,omitempty"`
	KeptAs  string `json:"keptAs,omitempty"`

	EFS          EFSSpec       `json:"efs,omitzero"`
	MountTargets []MountTarget `json:"mountTargets,omitempty"`

	FSx          FSxSpec `json:"fsx,omitzero"`
	VPCID        string  `json:"vpcId,omitempty"`
	MountName    string  `json:"mountName,omitempty"`
	RootVolumeID string  `json:"rootVolumeId,omitempty"`
}

var (
	fileSystems = account.Kind[FileSystem]{Type: account.TypeFileSystem, Key: func(f *FileSystem) (string, string, string) { return f.Region, f.ID, "" }}
	// hostDirs are the ids that muster.yaml had at the last start. One hides a file system of the same id.
	hostDirs = account.Kind[account.Record]{Type: account.TypeHostDir, Key: account.RecordKey}
	// poolRegions are the regions that have ever had a file system.
	poolRegions = account.Kind[account.Record]{Type: account.TypePoolRegion, Key: account.RecordKey}
)

// Service is one of the two APIs that make file systems, by its name in ARNs.
type Service string

// The services.
const (
	ServiceEFS Service = "elasticfilesystem"
	ServiceFSx Service = "fsx"
)

func (s Service) has(f *FileSystem) bool {
	return !f.Deleted && (f.Type == "" || (f.Type == EFS) == (s == ServiceEFS))
}

// ARN returns the file system's ARN in a service.
func (f *FileSystem) ARN(service Service) string {
	return account.ARN(string(service), f.Region, "file-system/"+f.ID)
}

// Adopt makes the id of a file system from elsewhere exist here, as an empty one.
func Adopt(tx *store.Tx, region, id string) (description string, created bool, err error) {
	if dir, err := hostDirs.Find(tx, account.Global, id); dir != nil || err != nil {
		return "a directory of the host's, as muster.yaml says", false, err
	}
	return fileSystems.Adopt(tx, region, id, "an empty shared file system", func() error {
		return putFileSystem(tx, &FileSystem{Record: account.AdoptedRecord(region, id)}, nil)
	})
}

// IsFileSystemID reports whether id has the form of one.
func IsFileSystemID(id string) bool { return account.TypeByForm(id) == account.TypeFileSystem }

func putFileSystem(tx *store.Tx, f *FileSystem, tags []account.Tag) (err error) {
	others, err := fileSystems.List(tx, f.Region)
	if err != nil {
		return err
	}
	if len(others) >= MaxFileSystems {
		return fault.Quota(fault.Resource{Type: account.TypeFileSystem}, "%s has %d file systems, which is the limit; delete one first", f.Region, len(others))
	}
	if f.Tags, err = account.ChangedTags(f.Tags, tags, nil); err != nil {
		return err
	}
	return f.save(tx)
}

func (f *FileSystem) save(tx *store.Tx) error {
	if err := poolRegions.Put(tx, &account.Record{ID: f.Region, Region: account.Global}); err != nil {
		return err
	}
	return fileSystems.Put(tx, f)
}

// describesHostDir is true of a row that only holds the tags and mount targets of an operator's directory.
func (f *FileSystem) describesHostDir() bool { return f.Type == "" && !f.Adopted }

// ListFileSystems returns those of a region that a service describes.
func ListFileSystems(tx *store.Tx, region string, service Service) ([]*FileSystem, error) {
	all, err := fileSystems.List(tx, region)
	if err != nil {
		return nil, err
	}
	dirs, err := hostDirs.List(tx, account.Global)
	for _, dir := range dirs {
		if at := slices.IndexFunc(all, func(f *FileSystem) bool { return f.ID == dir.ID && !f.Deleted }); at >= 0 {
			all[at].HostDir = true
		} else {
			all = append(all, &FileSystem{Record: account.Record{ID: dir.ID, Region: region, CreatedAt: dir.CreatedAt}, HostDir: true})
		}
	}
	return slices.DeleteFunc(all, func(f *FileSystem) bool { return !service.has(f) }), err
}

// GetFileSystem returns the file system with an id.
func GetFileSystem(tx *store.Tx, region string, service Service, id string) (*FileSystem, error) {
	all, err := ListFileSystems(tx, region, service)
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(all, func(f *FileSystem) bool { return f.ID == id }); at >= 0 {
		return all[at], nil
	}
	if other, err := fileSystems.Find(tx, region, id); err != nil {
		return nil, err
	} else if other != nil && !other.Deleted {
		return nil, fault.NotFound(fault.Resource{Type: account.TypeFileSystem, ID: id}, "%s is of type %s; ask the service that made it", id, other.Type)
	}
	return nil, account.Missing(account.TypeFileSystem, region, id)
}

func withToken(tx *store.Tx, region string, service Service, token string) (*FileSystem, error) {
	all, err := ListFileSystems(tx, region, service)
	if at := slices.IndexFunc(all, func(f *FileSystem) bool { return f.Token == token }); at >= 0 && token != "" {
		return all[at], nil
	}
	return nil, err
}

// TagFileSystem adds and removes tags.
func TagFileSystem(tx *store.Tx, region string, service Service, id string, add []account.Tag, remove []string) error {
	f, err := GetFileSystem(tx, region, service, id)
	if err != nil {
		return err
	}
	if f.Tags, err = account.ChangedTags(f.Tags, add, remove); err != nil {
		return err
	}
	return f.save(tx)
}

// DeleteFileSystem takes a file system away. Storage.Sync then sets its files aside.
func DeleteFileSystem(tx *store.Tx, region string, service Service, id string) error {
	f, err := GetFileSystem(tx, region, service, id)
	switch resource := (fault.Resource{Type: account.TypeFileSystem, ID: id}); {
	case err != nil:
		return err
	case f.HostDir:
		return fault.Conflict(resource, "%s is a directory of the host's, which Muster never deletes; take it out of fileSystems in muster.yaml", id)
	case len(f.MountTargets) > 0:
		return fault.Conflict(resource, "%s still has the mount target %s; delete that first", id, f.MountTargets[0].ID)
	}
	f.Deleted, f.KeptAs = true, provider.KeptName(f.ID)
	return f.save(tx)
}

// Notices says what the file system was given that has no effect, and what AWS would refuse.
func (f *FileSystem) Notices() (notices []string) {
	fsx := f.FSx
	fsx.SubnetIDs = nil // every one has them, and they tell nothing about its files
	if idle := append(givenFields("", f.EFS), givenFields("", fsx)...); len(idle) > 0 {
		notices = append(notices, fmt.Sprintf("%s is a plain directory on the host's disk, so these settings have no effect here: %s.", f.ID, strings.Join(idle, ", ")))
	}
	if f.Type == EFS && len(f.MountTargets) == 0 {
		notices = append(notices, f.ID+" has no mount target; it mounts here, but would not on AWS.")
	}
	return notices
}

// givenFields returns the API's names of a spec's fields that ask for something.
func givenFields(prefix string, spec any) (names []string) {
	v := reflect.ValueOf(spec)
	for i := range v.NumField() {
		name, _, _ := strings.Cut(v.Type().Field(i).Tag.Get("json"), ",")
		if field := reflect.Indirect(v.Field(i)); field.Kind() == reflect.Struct {
			names = append(names, givenFields(prefix+name+".", field.Interface())...)
		} else if field.IsValid() && !field.IsZero() {
			names = append(names, prefix+name)
		}
	}
	return names
}

// RefuseIfUsed is an ec2.UseCheck. It refuses the deletion of a subnet or a security group that a file system names.
func RefuseIfUsed(tx *store.Tx, typ, region, id string) error {
	all, err := fileSystems.List(tx, region)
	for _, f := range all {
		named := slices.Concat(f.FSx.SubnetIDs, f.FSx.SecurityGroupIDs)
		for _, target := range f.MountTargets {
			named = append(append(named, target.SubnetID), target.SecurityGroupIDs...)
		}
		if !f.Deleted && slices.Contains(named, id) {
			return fault.Conflict(fault.Resource{Type: typ, ID: id}, "the file system %s uses %s; delete that, or its mount target, first", f.ID, id)
		}
	}
	return err
}

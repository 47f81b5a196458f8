package filesystem

import (
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// EFSSpec is the settings of an EFS file system, by the API's names. None has any effect.
type EFSSpec struct {
	PerformanceMode              string  `json:"PerformanceMode,omitempty"`
	Encrypted                    bool    `json:"Encrypted,omitempty"`
	KMSKeyID                     string  `json:"KmsKeyId,omitempty"`
	ThroughputMode               string  `json:"ThroughputMode,omitempty"`
	ProvisionedThroughputInMibps float64 `json:"ProvisionedThroughputInMibps,omitempty"`
	AvailabilityZoneName         string  `json:"AvailabilityZoneName,omitempty"`
	Backup                       bool    `json:"Backup,omitempty"`

	LifecyclePolicies []LifecyclePolicy `json:"LifecyclePolicies,omitempty"`
}

// LifecyclePolicy says when EFS would move files to another class of storage. It sets one field.
type LifecyclePolicy struct {
	TransitionToIA                  string `json:"TransitionToIA,omitempty"`
	TransitionToArchive             string `json:"TransitionToArchive,omitempty"`
	TransitionToPrimaryStorageClass string `json:"TransitionToPrimaryStorageClass,omitempty"`
}

func (s EFSSpec) check(bad *fault.List, region string) {
	fault.OneOfIfSet(bad, "PerformanceMode", s.PerformanceMode, "generalPurpose", "maxIO")
	fault.OneOfIfSet(bad, "ThroughputMode", s.ThroughputMode, "bursting", "provisioned", "elastic")
	if mibps := s.ProvisionedThroughputInMibps; s.ThroughputMode == "provisioned" && mibps < 1 || s.ThroughputMode != "provisioned" && mibps != 0 {
		bad.Add("ProvisionedThroughputInMibps", "must be 1 or more if ThroughputMode is provisioned, and else left out")
	}
	if s.KMSKeyID != "" && !s.Encrypted {
		bad.Add("KmsKeyId", "needs Encrypted to be true")
	}
	if s.Zone(region).Name != s.AvailabilityZoneName {
		bad.Add("AvailabilityZoneName", "%q is not a zone of %s; use one such as %s", s.AvailabilityZoneName, region, account.Zones(region)[0].Name)
	}
	const maxPolicies = 3
	if len(s.LifecyclePolicies) > maxPolicies {
		bad.Add("LifecyclePolicies", "has %d policies; give at most %d", len(s.LifecyclePolicies), maxPolicies)
	}
	ages := strings.Fields("AFTER_1_DAY AFTER_7_DAYS AFTER_14_DAYS AFTER_30_DAYS AFTER_60_DAYS AFTER_90_DAYS AFTER_180_DAYS AFTER_270_DAYS AFTER_365_DAYS")
	for _, policy := range s.LifecyclePolicies {
		fault.OneOfIfSet(bad, "TransitionToIA", policy.TransitionToIA, ages...)
		fault.OneOfIfSet(bad, "TransitionToArchive", policy.TransitionToArchive, ages...)
		fault.OneOfIfSet(bad, "TransitionToPrimaryStorageClass", policy.TransitionToPrimaryStorageClass, "AFTER_1_ACCESS")
	}
}

// Zone returns the zone of a One Zone file system, and else the zero Zone.
func (s EFSSpec) Zone(region string) account.Zone {
	for _, zone := range account.Zones(region) {
		if zone.Name == s.AvailabilityZoneName {
			return zone
		}
	}
	return account.Zone{}
}

// CreateEFS makes an EFS file system. As on AWS, a token that is in use is a
// fault, which names the file system that has it.
func CreateEFS(tx *store.Tx, region, token string, spec EFSSpec, tags []account.Tag) (*FileSystem, error) {
	const maxToken = 64
	var bad fault.List
	if !account.Printable(token, maxToken) {
		bad.Add("CreationToken", "must be 1 to %d printable ASCII characters", maxToken)
	}
	spec.check(&bad, region)
	if err := bad.Err(); err != nil {
		return nil, err
	}
	if other, err := withToken(tx, region, ServiceEFS, token); err != nil {
		return nil, err
	} else if other != nil {
		return nil, fault.Exists(fault.Resource{Type: account.TypeFileSystem, ID: other.ID}, "%s was created with the token %q; use it, or give another token", other.ID, token)
	}
	f := &FileSystem{Record: account.NewRecord(region, ids.EC2("fs")), Type: EFS, Token: token, EFS: spec}
	return f, putFileSystem(tx, f, tags)
}

// UpdateEFS changes the settings of an EFS file system.
func UpdateEFS(tx *store.Tx, region, id string, change func(*EFSSpec)) (*FileSystem, error) {
	f, err := GetFileSystem(tx, region, ServiceEFS, id)
	if err != nil {
		return nil, err
	}
	if change(&f.EFS); len(f.EFS.LifecyclePolicies) == 0 {
		f.EFS.LifecyclePolicies = nil // so that no notice names it
	}
	var bad fault.List
	if f.EFS.check(&bad, region); bad.Err() != nil {
		return nil, bad.Err()
	}
	return f, f.save(tx)
}

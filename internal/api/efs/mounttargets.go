package efs

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

type mountTarget struct {
	OwnerID        string `json:"OwnerId"`
	ID             string `json:"MountTargetId"`
	FileSystemID   string `json:"FileSystemId"`
	SubnetID       string `json:"SubnetId"`
	VPCID          string `json:"VpcId"`
	Address        string `json:"IpAddress"`
	ZoneName       string `json:"AvailabilityZoneName"`
	ZoneID         string `json:"AvailabilityZoneId"`
	LifeCycleState string
}

func targetToWire(t *filesystem.MountTarget) mountTarget {
	return mountTarget{
		OwnerID: account.ID, ID: t.ID, FileSystemID: t.FileSystemID, SubnetID: t.SubnetID, VPCID: t.VPCID,
		Address: t.Address, ZoneName: t.Zone, ZoneID: t.ZoneID, LifeCycleState: available,
	}
}

type createTargetInput struct {
	FileSystemID   string `json:"FileSystemId" wire:"required"`
	SubnetID       string `json:"SubnetId" wire:"required"`
	Address        string `json:"IpAddress"`
	AddressType    string `json:"IpAddressType"`
	SecurityGroups []string
}

func (s service) createTarget(ctx context.Context, r *wire.Request, in createTargetInput) (out mountTarget, err error) {
	if in.AddressType != "" && in.AddressType != "IPV4_ONLY" {
		return out, fault.Invalid("IpAddressType", "must be IPV4_ONLY, as Muster's subnets have no IPv6, not %q", in.AddressType)
	}
	err = s.Change(ctx, r.Region, func(tx *store.Tx) error {
		target, err := filesystem.CreateMountTarget(tx, r.Region, idOf(in.FileSystemID), in.SubnetID, in.Address, in.SecurityGroups)
		if err == nil {
			out = targetToWire(target)
		}
		return err
	})
	return out, err
}

func (s service) findTarget(ctx context.Context, region, id string) (*filesystem.MountTarget, error) {
	return store.Read(ctx, s.DB, func(tx *store.Tx) (*filesystem.MountTarget, error) { return filesystem.GetMountTarget(tx, region, id) })
}

type describeTargetsInput struct {
	paging
	FileSystemID string `json:"-" rest:"FileSystemId"`
	ID           string `json:"-" rest:"MountTargetId"`
}

type describeTargetsOutput struct {
	markers
	MountTargets []mountTarget
}

func (s service) describeTargets(ctx context.Context, r *wire.Request, in describeTargetsInput) (out describeTargetsOutput, err error) {
	var listed []mountTarget
	switch {
	case (in.FileSystemID == "") == (in.ID == ""):
		return out, fault.Invalid("FileSystemId", "give either it or MountTargetId")
	case in.ID != "":
		target, err := s.findTarget(ctx, r.Region, in.ID)
		if err != nil {
			return out, err
		}
		listed = append(listed, targetToWire(target))
	default:
		f, err := s.find(ctx, r.Region, in.FileSystemID)
		if err != nil {
			return out, err
		}
		for _, target := range f.MountTargets {
			listed = append(listed, targetToWire(&target))
		}
	}
	out.Marker = in.Marker
	out.MountTargets, out.NextMarker, err = account.Page(listed, func(t mountTarget) string { return t.ID }, "Marker", in.Marker, in.MaxItems)
	return out, err
}

type targetGroups struct{ SecurityGroups []string }

func (s service) describeTargetGroups(ctx context.Context, r *wire.Request, in named) (targetGroups, error) {
	target, err := s.findTarget(ctx, r.Region, in.ID)
	if err != nil {
		return targetGroups{}, err
	}
	return targetGroups{target.SecurityGroupIDs}, nil
}

type modifyGroupsInput struct {
	named
	targetGroups
}

func (s service) modifyTargetGroups(ctx context.Context, r *wire.Request, in modifyGroupsInput) (empty, error) {
	return empty{}, s.DB.Update(ctx, func(tx *store.Tx) error {
		return filesystem.SetMountTargetGroups(tx, r.Region, in.ID, in.SecurityGroups)
	})
}

func (s service) deleteTarget(ctx context.Context, r *wire.Request, in named) (empty, error) {
	return empty{}, s.Change(ctx, r.Region, func(tx *store.Tx) error { return filesystem.DeleteMountTarget(tx, r.Region, in.ID) })
}

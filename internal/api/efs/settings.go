package efs

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

func (s service) changeSpec(ctx context.Context, region, name string, change func(*filesystem.EFSSpec)) (*filesystem.FileSystem, error) {
	f, err := store.Write(ctx, s.DB, func(tx *store.Tx) (*filesystem.FileSystem, error) {
		return filesystem.UpdateEFS(tx, region, idOf(name), change)
	})
	if err == nil {
		s.log.Info("changed a file system", "id", f.ID, "notices", f.Notices())
	}
	return f, err
}

type updateInput struct {
	named
	ThroughputMode               string
	ProvisionedThroughputInMibps float64
}

func (s service) update(ctx context.Context, r *wire.Request, in updateInput) (fileSystem, error) {
	f, err := s.changeSpec(ctx, r.Region, in.ID, func(spec *filesystem.EFSSpec) {
		if in.ThroughputMode != "" && in.ThroughputMode != spec.ThroughputMode {
			spec.ThroughputMode, spec.ProvisionedThroughputInMibps = in.ThroughputMode, 0
		}
		if in.ProvisionedThroughputInMibps != 0 {
			spec.ProvisionedThroughputInMibps = in.ProvisionedThroughputInMibps
		}
	})
	if err != nil {
		return fileSystem{}, err
	}
	return toWire(f), nil
}

type lifecycle struct {
	LifecyclePolicies []filesystem.LifecyclePolicy `wire:"required"`
}

func lifecycleReply(f *filesystem.FileSystem, err error) (lifecycle, error) {
	if err != nil {
		return lifecycle{}, err
	}
	return lifecycle{append([]filesystem.LifecyclePolicy{}, f.EFS.LifecyclePolicies...)}, nil
}

func (s service) describeLifecycle(ctx context.Context, r *wire.Request, in named) (lifecycle, error) {
	return lifecycleReply(s.find(ctx, r.Region, in.ID))
}

type putLifecycleInput struct {
	named
	lifecycle
}

func (s service) putLifecycle(ctx context.Context, r *wire.Request, in putLifecycleInput) (lifecycle, error) {
	return lifecycleReply(s.changeSpec(ctx, r.Region, in.ID, func(spec *filesystem.EFSSpec) { spec.LifecyclePolicies = in.LifecyclePolicies }))
}

const enabled, disabled = "ENABLED", "DISABLED"

type backup struct {
	BackupPolicy struct {
		Status string `wire:"required"`
	} `wire:"required"`
}

func backupReply(f *filesystem.FileSystem, err error) (out backup, _ error) {
	out.BackupPolicy.Status = disabled
	if err == nil && f.EFS.Backup {
		out.BackupPolicy.Status = enabled
	}
	return out, err
}

func (s service) describeBackup(ctx context.Context, r *wire.Request, in named) (backup, error) {
	return backupReply(s.find(ctx, r.Region, in.ID))
}

type putBackupInput struct {
	named
	backup
}

func (s service) putBackup(ctx context.Context, r *wire.Request, in putBackupInput) (backup, error) {
	status := in.BackupPolicy.Status
	if status != enabled && status != disabled {
		return backup{}, fault.Invalid("BackupPolicy.Status", "must be %s or %s, not %.40q", enabled, disabled, status)
	}
	return backupReply(s.changeSpec(ctx, r.Region, in.ID, func(spec *filesystem.EFSSpec) { spec.Backup = status == enabled }))
}

// Package muster serves Muster's own API, for what AWS has none: the views that the command line
// and the console show, actions on nodes and jobs, and the agents' links. It uses AWS's JSON
// protocol and signatures like every other service.
//
// Package client declares the operations and their types, and operations.go binds each to its
// method. A view may show a recent read of Slurm that others share. An action always reads afresh.
package muster

import (
	"context"
	"io"
	"log/slog"
	"net/http"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/downtime"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Options configures the service.
type Options struct {
	// Server is the reply of GetServer, and Capacity what the default provider has for all its instances.
	Server   client.Server
	Capacity provider.Resources

	Keys     *access.Keyring
	DB       *store.DB
	Clusters *cluster.Service
	Agents   *link.Agents
	Readers  *slurm.Readers
	Fleet    *fleet.Manager
	Downtime *downtime.Service
	BootLogs bootlog.Store
	History  *history.Recorder
	Stacks   *stack.Engine
	Objects  *s3.Store
	Storage  Storage
	Problems *problem.Board

	// Adopted makes the storage of the file systems that a region has been given.
	Adopted func(ctx context.Context, region string) error
	// Backup writes a backup of the installation.
	Backup func(context.Context, io.Writer) error
	// Invite makes a link that signs a browser in to the console with a key.
	Invite func(keyID string) client.ConsoleLink

	Log *slog.Logger
}

// api has a method for each operation.
type api struct{ Options }

// New returns the service.
func New(options Options) wire.Service {
	a := api{options}
	return &awsjson.Service{Target: link.Target, Version: "1.0", Operations: a.operations(), Fault: faultError, Log: options.Log}
}

func faultError(f *fault.Error) awsjson.Error {
	status, code := http.StatusBadRequest, "ValidationException"
	switch f.Kind {
	case fault.KindNotFound:
		status, code = http.StatusNotFound, "ResourceNotFoundException"
	case fault.KindConflict, fault.KindExists:
		status, code = http.StatusConflict, "ConflictException"
	case fault.KindDenied:
		status, code = http.StatusForbidden, "AccessDeniedException"
	}
	return awsjson.Error{Status: status, Body: awsjson.ErrorBody{Type: code, Message: f.Message}}
}

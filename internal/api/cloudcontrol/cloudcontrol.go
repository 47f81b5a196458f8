// Package cloudcontrol is AWS Cloud Control over the resource registry. A change
// is stored as a request, and carried out after the reply.
package cloudcontrol

import (
	"context"
	"log/slog"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// SigningName is the name by which clients address the service.
const SigningName = "cloudcontrolapi"

// Service is the API and the work that it has accepted.
type Service struct {
	wire.Service
	registry *resource.Registry
	requests *runner
}

// New returns the service, with the requests that an earlier server left unfinished.
func New(ctx context.Context, db *store.DB, registry *resource.Registry, log *slog.Logger) (*Service, error) {
	requests, err := newRunner(ctx, db, registry, log)
	if err != nil {
		return nil, err
	}
	s := &Service{registry: registry, requests: requests}
	s.Service = &awsjson.Service{
		Target: "CloudApiService", Version: "1.0", Fault: faultError, Log: log,
		Operations: map[string]awsjson.Operation{
			"CreateResource": awsjson.Op(s.createResource),
			"GetResource":    awsjson.Op(s.getResource),
			"UpdateResource": awsjson.Op(s.updateResource),
			"DeleteResource": awsjson.Op(s.deleteResource),
			"ListResources":  awsjson.Op(s.listResources),

			"GetResourceRequestStatus": awsjson.Op(s.getRequestStatus),
			"ListResourceRequests":     awsjson.Op(s.listRequests),
			"CancelResourceRequest":    awsjson.Op(s.cancelRequest),
		},
	}
	return s, nil
}

// Run carries out requests until the context ends.
func (s *Service) Run(ctx context.Context) error { return s.requests.run(ctx) }

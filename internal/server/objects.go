package server

import (
	"context"
	"time"

	s3api "github.com/muster-hpc/muster/internal/api/s3"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/protocol/stockscripts"
)

// addObjects adds the object store's service.
func (s *server) addObjects(context.Context) (err error) {
	s.objects, err = s3.Open(s3.Options{DB: s.db, Dir: s.home.ObjectsDir(), BuiltIn: stockBucket})
	if err != nil {
		return err
	}
	s.services[s3api.SigningName], s.background = s3api.New(s.objects, s.clusters.ScriptLocations, s.Log), append(s.background, s.tidyObjects)
	return nil
}

func stockBucket(name string) (map[string][]byte, bool) {
	if !stockscripts.IsBucket(name) {
		return nil, false
	}
	return stockscripts.Objects(), true
}

// tidyObjects runs beside the API, so that a large store does not delay a start.
func (s *server) tidyObjects(ctx context.Context) error {
	report := func(err error) {
		if err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot tidy the object store", "error", err)
		}
	}
	report(s.objects.Sweep(ctx))
	for hourly := time.Tick(time.Hour); ; {
		report(s.objects.ExpireUploads(ctx, time.Now()))
		select {
		case <-hourly:
		case <-ctx.Done():
			return nil
		}
	}
}

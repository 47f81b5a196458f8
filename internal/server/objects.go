package server

import (
	"context"
	"errors"
	"time"

	s3api "github.com/muster-hpc/muster/internal/api/s3"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/protocol/stockscripts"
)

// addObjects adds the object store, and S3's API over it.
func (s *server) addObjects(context.Context) (err error) {
	s.objects, err = s3.Open(s3.Options{DB: s.db, Dir: s.dir.ObjectsDir(), BuiltIn: stockBucket})
	if err != nil {
		return err
	}
	s.services[s3api.SigningName] = s3api.New(s.objects, s.clusters.ScriptLocations, s.Log)
	// The one sweep runs beside the API, so that a large store does not delay a start.
	swept := false
	s.addChore(chore{failure: "cannot tidy the object store", every: time.Hour, turn: func(ctx context.Context) error {
		var sweepErr error
		if !swept {
			swept = true
			sweepErr = s.objects.Sweep(ctx)
		}
		return errors.Join(sweepErr, s.objects.ExpireUploads(ctx, time.Now()))
	}})
	return nil
}

func stockBucket(name string) (map[string][]byte, bool) {
	if !stockscripts.IsBucket(name) {
		return nil, false
	}
	return stockscripts.Objects(), true
}

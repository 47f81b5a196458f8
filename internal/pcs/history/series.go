package history

import (
	"cmp"
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const (
	maxPoints = 360
	// repeatSampleEvery is how often counts that have not changed are stored again.
	repeatSampleEvery = time.Minute
	// sampleValidFor is how long a sample holds if none follows. After that the series has a gap.
	sampleValidFor = repeatSampleEvery + 3*sampleEvery
)

// sample is a cluster's counts at one moment.
type sample struct {
	ClusterID string    `json:"clusterId"`
	At        time.Time `json:"at"`
	Counts
}

var samples = store.History[sample]{Name: "ledger_samples", Period: func(s *sample) store.Period {
	return store.Period{ID: s.ClusterID + "/" + s.At.Format(time.RFC3339), Scope: s.ClusterID, From: s.At, To: s.At}
}}

func (c *collector) storeSample(ctx context.Context, s sample) error {
	if s.Counts == c.lastSample.Counts && s.At.Sub(c.lastSample.At) < repeatSampleEvery {
		return nil
	}
	err := c.recorder.options.DB.Update(ctx, func(tx *store.Tx) error { return samples.Put(tx, &s) })
	if err == nil {
		c.lastSample = s
	}
	return err
}

// LastSampled returns when a cluster's Slurm was last known to answer, to within restateEvery, or zero.
func LastSampled(ctx context.Context, db *store.DB, clusterID string) (time.Time, error) {
	return store.Read(ctx, db, func(tx *store.Tx) (time.Time, error) {
		return samples.NthEndBefore(tx, clusterID, time.Now(), 1)
	})
}

// Series returns a cluster's counts over so many of the last seconds, or with 0 over the last hour.
func (r *Recorder) Series(ctx context.Context, clusterID string, seconds int) (Series, error) {
	span := cmp.Or(time.Duration(seconds)*time.Second, time.Hour)
	if span < 0 || span > keepSeriesFor {
		return Series{}, fault.Invalid("seconds", "must be from 1 to %.0f, which is a week, not %d", keepSeriesFor.Seconds(), seconds)
	}
	// The step is the least multiple of sampleEvery that gives at most maxPoints.
	// Steps lie on a fixed grid, so that a chart keeps its shape as it moves.
	step := (span + maxPoints*sampleEvery - 1) / (maxPoints * sampleEvery) * sampleEvery
	now := time.Now().UTC()
	series := Series{Since: now.Add(-span).Truncate(step).Add(step), Until: now, StepSeconds: int(step.Seconds())}
	stored, err := store.Read(ctx, r.options.DB, func(tx *store.Tx) ([]*sample, error) {
		return samples.During(tx, clusterID, series.Since.Add(-sampleValidFor), now)
	})
	series.Points = pointsOf(stored, series.Since, now, step)
	return series, err
}

// pointsOf gives each step the busiest of the samples that hold at some time in it.
func pointsOf(stored []*sample, since, now time.Time, step time.Duration) []Point {
	points := []Point{}
	for i, s := range stored {
		until := s.At.Add(sampleValidFor)
		if i+1 < len(stored) && stored[i+1].At.Before(until) {
			until = stored[i+1].At
		}
		for at := s.At.Truncate(step); at.Before(until) && !at.After(now); at = at.Add(step) {
			switch last := len(points) - 1; {
			case at.Before(since):
				// The step is before the series begins.
			case last < 0 || points[last].Time.Before(at):
				points = append(points, Point{at, s.Counts})
			case s.busierThan(points[last].Counts):
				points[last].Counts = s.Counts
			}
		}
	}
	return points
}

func (c Counts) busierThan(other Counts) bool {
	return cmp.Or(
		cmp.Compare(c.Booting+c.Idle+c.Busy, other.Booting+other.Idle+other.Busy),
		cmp.Compare(c.Busy, other.Busy),
		cmp.Compare(c.PendingJobs+c.RunningJobs, other.PendingJobs+other.RunningJobs),
	) > 0
}

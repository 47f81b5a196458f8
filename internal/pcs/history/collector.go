package history

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

const (
	// askTimeout bounds a question to a controller, and a user's wait for the ledger to catch up.
	askTimeout  = 5 * time.Second
	sampleEvery = 10 * time.Second
	// longestQuiet bounds a wait for logs from a controller that may have gone without a word.
	longestQuiet = 30 * time.Second
)

var errNoController = errors.New("the controller is not up")

// collector brings in what one cluster's controller knows.
type collector struct {
	ledger    *Recorder
	clusterID string
	log       *slog.Logger

	// reading guards release. It is apart from sampling, as logs matter most when Slurm is stuck.
	reading *semaphore.Weighted
	release release

	// sampling guards the rest.
	sampling *semaphore.Weighted
	stored   sample
}

// release is the version of one controller's Slurm.
type release struct{ instanceID, major, patch string }

func newCollector(l *Recorder, clusterID string) *collector {
	return &collector{
		ledger: l, clusterID: clusterID, log: l.options.Log.With("cluster", clusterID),
		reading: semaphore.NewWeighted(1), sampling: semaphore.NewWeighted(1),
	}
}

// catchUp takes a step for several clusters at once, and returns the failures by cluster id.
func (l *Recorder) catchUp(ctx context.Context, collectors []*collector, step func(*collector, context.Context) error) map[string]error {
	ctx, cancel := context.WithTimeoutCause(ctx, askTimeout, errors.New("the controller has not answered in time"))
	defer cancel()
	errs := make([]error, len(collectors))
	var asking sync.WaitGroup
	for i, c := range collectors {
		asking.Go(func() { errs[i] = step(c, ctx) })
	}
	asking.Wait()
	failures := map[string]error{}
	for i, c := range collectors {
		if errs[i] != nil {
			failures[c.clusterID] = errs[i]
		}
	}
	return failures
}

// controller returns nil unless the cluster has one that has reached a state and is not ending.
func (c *collector) controller(ctx context.Context, reached cluster.InstanceState) (*cluster.Instance, error) {
	i, err := c.ledger.options.Clusters.LiveController(ctx, c.clusterID)
	if i == nil || i.State.Before(reached) || !i.State.Before(cluster.Terminating) {
		return nil, err
	}
	return i, nil
}

// followSpools stores all that the controller has logged, and returns when there is more.
func (c *collector) followSpools(ctx context.Context) error {
	instanceID, read, err := c.drainSpools(ctx)
	if read == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, longestQuiet)
	defer cancel()
	// Whatever ends the wait, the next reading finds out how things stand.
	_ = c.ledger.options.Machine(instanceID).Do(ctx, link.Request{AwaitSpools: &read}, io.Discard)
	return nil
}

// readSpools stores all that the controller has logged.
func (c *collector) readSpools(ctx context.Context) error {
	_, _, err := c.drainSpools(ctx)
	return err
}

// drainSpools returns the controller and how far its spools have been read, unless it has failed or there is none.
func (c *collector) drainSpools(ctx context.Context) (instanceID string, read map[link.Spool]link.SpoolPosition, err error) {
	if c.reading.Acquire(ctx, 1) != nil {
		return "", nil, context.Cause(ctx)
	}
	defer c.reading.Release(1)
	instance, err := c.controller(ctx, cluster.Booting)
	if instance == nil {
		return "", nil, err
	}
	b, err := store.Read(ctx, c.ledger.options.DB, func(tx *store.Tx) (*book, error) { return books.Get(tx, c.clusterID) })
	if b == nil {
		return "", nil, err
	}
	for _, spool := range []link.Spool{link.JobSpool, link.SchedulerSpool} {
		for page := (link.SpoolPage{Next: b.Read[spool], More: true}); page.More; b.Read[spool] = page.Next {
			from := page.Next
			if page, err = c.readPage(ctx, instance.ID, link.SpoolRead{Spool: spool, From: from}); err == nil && page.Next != from {
				err = c.storePage(ctx, spool, page)
			}
			if err != nil {
				return "", nil, err
			}
		}
	}
	return instance.ID, b.Read, nil
}

func (c *collector) readPage(ctx context.Context, instanceID string, read link.SpoolRead) (page link.SpoolPage, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	machine := c.ledger.options.Machine(instanceID)
	if c.release.instanceID != instanceID {
		major, patch, err := slurm.ReadRelease(ctx, machine)
		if err != nil {
			return page, err
		}
		c.release = release{instanceID, major, patch}
	}
	reply := link.Output{Limit: 16 << 20} // a page has about 1 MiB of records
	if err := machine.Do(ctx, link.Request{ReadSpool: &read}, &reply); err != nil {
		return page, err
	}
	return page, json.Unmarshal(reply.Bytes(), &page)
}

func (c *collector) storePage(ctx context.Context, spool link.Spool, page link.SpoolPage) error {
	if page.Dropped {
		c.log.Warn("the controller no longer has some of its log, which the server had not read", "log", spool)
	}
	if spool == link.JobSpool { // the jobs' instances must be known first
		if err := c.ledger.refresh(ctx); err != nil {
			return err
		}
	}
	var ended []slurm.Completion
	err := c.ledger.options.DB.Update(ctx, func(tx *store.Tx) error {
		b, err := books.Get(tx, c.clusterID)
		if b == nil {
			return err
		}
		if spool == link.JobSpool {
			ended, err = c.storeCompletions(tx, b, page.Lines)
		} else {
			err = c.storeMessages(tx, page.Lines)
		}
		b.Read[spool] = page.Next
		return errors.Join(err, books.Put(tx, b))
	})
	if err != nil {
		return fmt.Errorf("store the %s log: %w", spool, err)
	}
	c.ledger.withAccount(c.clusterID, func(a *account) { a.tallies.countCompletions(ended) })
	return nil
}

// parseLines passes over blank lines, and over what a full disk has left of a record.
func parseLines[T any](log *slog.Logger, lines []byte, parse func([]byte) (T, error)) (parsed []T) {
	for line := range bytes.Lines(lines) {
		if len(line) == len("\n") {
			continue
		}
		if value, err := parse(line); err != nil {
			log.Warn("a record of the controller's is damaged", "error", err)
		} else {
			parsed = append(parsed, value)
		}
	}
	return parsed
}

func (c *collector) storeMessages(tx *store.Tx, lines []byte) error {
	var records [][]byte
	for _, m := range parseLines(c.log, lines, func(line []byte) (m link.Message, err error) { return m, json.Unmarshal(line, &m) }) {
		records = append(records, encode(schedulerRecord(c.clusterID, c.release, m)))
	}
	return SchedulerLog.of(c.clusterID).Append(tx, records...)
}

func (c *collector) storeCompletions(tx *store.Tx, b *book, lines []byte) (ended []slurm.Completion, err error) {
	var records [][]byte
	for _, completion := range parseLines(c.log, lines, slurm.ParseCompletion) {
		nodes, fresh, err := enterCompletion(tx, c.clusterID, completion)
		if err != nil {
			return nil, err
		}
		if fresh {
			ended, records = append(ended, completion), append(records, encode(jobRecord(b, c.release, completion, nodes)))
		}
	}
	return ended, JobLog.of(c.clusterID).Append(tx, records...)
}

// sampleAndRest asks Slurm for its queue and adds to the series. It then waits
// out the period, unless there was no controller to ask.
func (c *collector) sampleAndRest(ctx context.Context) error {
	err := c.sample(ctx)
	if errors.Is(err, errNoController) {
		return nil
	}
	select {
	case <-ctx.Done():
	case <-time.After(sampleEvery - refreshEvery):
	}
	return err
}

func (c *collector) sample(ctx context.Context) error {
	if c.sampling.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer c.sampling.Release(1)
	counts, err := c.readQueue(ctx)
	if err != nil {
		return err
	}
	return c.storeSample(ctx, sample{c.clusterID, time.Now().UTC(), counts})
}

// readJobs brings in every run so far, whether it has ended or not.
func (c *collector) readJobs(ctx context.Context) error {
	if c.sampling.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	_, err := c.readQueue(ctx)
	c.sampling.Release(1)
	// The completions come second, to have those of the runs that have just left the queue.
	if spoolErr := c.readSpools(ctx); err == nil {
		return spoolErr
	}
	return err
}

func (c *collector) readQueue(ctx context.Context) (counts Counts, err error) {
	listed, err := c.askForQueue(ctx)
	if err != nil {
		if !errors.Is(ctx.Err(), context.Canceled) { // a user who gives up says nothing about Slurm
			c.ledger.withAccount(c.clusterID, func(a *account) { a.queue = nil })
		}
		return counts, err
	}
	now := time.Now().UTC()
	err = c.ledger.refresh(ctx)
	view := viewOf(listed)
	c.ledger.withAccount(c.clusterID, func(a *account) { a.queue = view; counts = a.counts() })
	if err != nil {
		return counts, err
	}
	return counts, c.ledger.options.DB.Update(ctx, func(tx *store.Tx) error { return enterRunning(tx, c.clusterID, listed, now) })
}

func (c *collector) askForQueue(ctx context.Context) ([]slurm.Run, error) {
	instance, err := c.controller(ctx, cluster.Running)
	if err != nil {
		return nil, err
	} else if instance == nil {
		return nil, errNoController
	}
	return slurm.ReadRuns(ctx, c.ledger.options.Machine(instance.ID))
}

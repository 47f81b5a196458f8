package history

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// A spool is a log that the controller keeps on its state volume until the server has
// read it. There is one for the ends of jobs, and one for the messages of Slurm's daemons.

// maxSpoolWait bounds a wait for new records, as a controller may have gone without closing its link.
const maxSpoolWait = 30 * time.Second

// release is the version of Slurm on one controller's instance.
type release struct{ instanceID, major, patch string }

// followSpools stores all that the controller has logged, and then waits until there is more.
func (c *collector) followSpools(ctx context.Context) error {
	instanceID, positions, err := c.storeSpools(ctx)
	if positions == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, maxSpoolWait)
	defer cancel()
	// It does not matter why the wait ends, as the next read reports any failure.
	_ = c.recorder.options.Machine(instanceID).Do(ctx, link.Request{AwaitSpools: &positions}, io.Discard)
	return nil
}

// readSpools stores all that the controller has logged.
func (c *collector) readSpools(ctx context.Context) error {
	_, _, err := c.storeSpools(ctx)
	return err
}

// storeSpools stores all that the controller has logged, and returns the controller and how far its
// spools have been read. The positions are nil after an error, and if the cluster has no controller.
func (c *collector) storeSpools(ctx context.Context) (instanceID string, positions map[link.Spool]link.SpoolPosition, err error) {
	if err := c.readingSpools.Acquire(ctx, 1); err != nil {
		return "", nil, context.Cause(ctx)
	}
	defer c.readingSpools.Release(1)

	instance, err := c.controller(ctx, cluster.Booting)
	if instance == nil {
		return "", nil, err
	}
	h, err := store.Read(ctx, c.recorder.options.DB, func(tx *store.Tx) (*clusterHistory, error) {
		return clusterHistories.Get(tx, c.clusterID)
	})
	if h == nil {
		return "", nil, err
	}
	for _, spool := range []link.Spool{link.JobSpool, link.SchedulerSpool} {
		h.Read[spool], err = c.storeSpool(ctx, instance.ID, spool, h.Read[spool])
		if err != nil {
			return "", nil, err
		}
	}
	return instance.ID, h.Read, nil
}

// storeSpool stores one spool from a position, a page at a time, and returns the position of its end.
func (c *collector) storeSpool(
	ctx context.Context, instanceID string, spool link.Spool, from link.SpoolPosition,
) (link.SpoolPosition, error) {
	for {
		page, err := c.readPage(ctx, instanceID, link.SpoolRead{Spool: spool, From: from})
		if err != nil {
			return from, err
		}
		if page.Next != from {
			if err := c.storePage(ctx, spool, page); err != nil {
				return from, err
			}
		}
		from = page.Next
		if !page.More {
			return from, nil
		}
	}
}

func (c *collector) readPage(ctx context.Context, instanceID string, read link.SpoolRead) (link.SpoolPage, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	machine := c.recorder.options.Machine(instanceID)
	// Every record names Slurm's version, which can change only with the controller's instance.
	if c.release.instanceID != instanceID {
		major, patch, err := slurm.ReadRelease(ctx, machine)
		if err != nil {
			return link.SpoolPage{}, err
		}
		c.release = release{instanceID, major, patch}
	}
	reply := link.Output{Limit: 16 << 20} // A page has about 1 MiB of records.
	if err := machine.Do(ctx, link.Request{ReadSpool: &read}, &reply); err != nil {
		return link.SpoolPage{}, err
	}
	var page link.SpoolPage
	err := json.Unmarshal(reply.Bytes(), &page)
	return page, err
}

// storePage stores a page's records in one transaction with the position after them.
func (c *collector) storePage(ctx context.Context, spool link.Spool, page link.SpoolPage) error {
	if page.Dropped {
		c.log.Warn("the controller no longer has some of its log, which the server had not read", "log", spool)
	}
	// A job is charged to its instances, so those must be recorded first.
	if spool == link.JobSpool {
		if err := c.recorder.refresh(ctx); err != nil {
			return err
		}
	}
	var ended []slurm.Completion
	err := c.recorder.options.DB.Update(ctx, func(tx *store.Tx) error {
		h, err := clusterHistories.Get(tx, c.clusterID)
		if h == nil {
			return err
		}
		if spool == link.JobSpool {
			ended, err = c.storeCompletions(tx, h, page.Lines)
		} else {
			err = c.storeMessages(tx, page.Lines)
		}
		if err != nil {
			return err
		}
		h.Read[spool] = page.Next
		return clusterHistories.Put(tx, h)
	})
	if err != nil {
		return fmt.Errorf("store the %s log: %w", spool, err)
	}
	c.recorder.withCluster(c.clusterID, func(lc *liveCluster) { lc.counters.countCompletions(ended) })
	return nil
}

func (c *collector) storeMessages(tx *store.Tx, lines []byte) error {
	var records [][]byte
	for _, message := range parseLines(c.log, lines, parseMessage) {
		records = append(records, encode(schedulerRecord(c.clusterID, c.release, message)))
	}
	return SchedulerLog.of(c.clusterID).Append(tx, records...)
}

// storeCompletions stores the ends of job runs, and returns those that were not repeats.
func (c *collector) storeCompletions(tx *store.Tx, h *clusterHistory, lines []byte) ([]slurm.Completion, error) {
	var ended []slurm.Completion
	var records [][]byte
	for _, completion := range parseLines(c.log, lines, slurm.ParseCompletion) {
		nodes, isNew, err := storeCompletion(tx, c.clusterID, completion)
		if err != nil {
			return nil, err
		}
		if isNew {
			ended = append(ended, completion)
			records = append(records, encode(jobRecord(h, c.release, completion, nodes)))
		}
	}
	return ended, JobLog.of(c.clusterID).Append(tx, records...)
}

func parseMessage(line []byte) (link.Message, error) {
	var message link.Message
	err := json.Unmarshal(line, &message)
	return message, err
}

// parseLines skips blank lines, and the part of a record that a full disk has left.
func parseLines[T any](log *slog.Logger, lines []byte, parse func([]byte) (T, error)) (parsed []T) {
	for line := range bytes.Lines(lines) {
		if len(line) == len("\n") {
			continue
		}
		value, err := parse(line)
		if err != nil {
			log.Warn("a record of the controller's is damaged", "error", err)
			continue
		}
		parsed = append(parsed, value)
	}
	return parsed
}

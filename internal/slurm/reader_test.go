package slurm

import (
	"context"
	"errors"
	"io"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// slowSlurm takes a second to list its one node, whose reason is the number of the read.
type slowSlurm struct{ reads atomic.Int32 }

func (s *slowSlurm) Run(ctx context.Context, _ []string, stdout, _ io.Writer) (int, error) {
	number := s.reads.Add(1)
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-time.After(time.Second):
	}
	_, err := io.WriteString(stdout, shownNode("a-1", "DOWN", strconv.Itoa(int(number))))
	return 0, err
}

func wantRead(t *testing.T, reader Reader, freshness Freshness, what, number string) {
	t.Helper()
	nodes, err := reader.Nodes(t.Context(), freshness)
	if got := nodes["a-1"].Reason; err != nil || got != number {
		t.Errorf("%s: got read %q and %v, want read %s", what, got, err, number)
	}
	clear(nodes) // it is the caller's own
}

func TestManyWatchersShareOneRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		readers, slurm := new(Readers), new(slowSlurm)
		watch := func(what, number string) {
			t.Helper()
			var watchers sync.WaitGroup
			for range 50 {
				watchers.Go(func() { wantRead(t, readers.Reader("i-1", slurm), Recent, what, number) })
			}
			watchers.Wait()
			if got := strconv.Itoa(int(slurm.reads.Load())); got != number {
				t.Fatalf("%s: %s reads in all, want %s", what, got, number)
			}
		}
		watch("at once", "1")
		<-time.After(3 * time.Second)
		watch("while a slow Slurm rests", "1")
		<-time.After(2 * time.Second)
		watch("after its rest", "2")
		readers.Reader("i-1", slurm).Forget()
		watch("after an action", "3")
		wantRead(t, readers.Reader("i-2", slurm), Recent, "of another controller", "4")
	})
}

func TestAFreshReadBeginsAfterItsCallAndWaitsForNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader := new(Readers).Reader("i-1", new(slowSlurm))
		go wantRead(t, reader, Recent, "the watcher", "1")
		<-time.After(time.Second / 2)
		asked := time.Now()
		wantRead(t, reader, Fresh, "during the watcher's read", "2")
		if took := time.Since(asked); took != time.Second {
			t.Errorf("by the test's clock it took %s, which is not one read", took)
		}
		wantRead(t, reader, Fresh, "just after a read", "3")
		wantRead(t, reader, Recent, "the next watcher", "3")
	})
}

func TestAWatcherThatLeavesFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader := new(Readers).Reader("i-1", new(slowSlurm))
		leaving, leave := context.WithCancel(t.Context())
		time.AfterFunc(time.Second/2, leave)
		go func() { _, _ = reader.Nodes(leaving, Recent) }()
		synctest.Wait()
		wantRead(t, reader, Recent, "the one that stays", "2")
	})
}

func TestASlurmThatDoesNotAnswerIsGivenARest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slurm := new(slowSlurm)
		reader := new(Readers).Reader("i-1", slurm)
		impatient, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		for _, ctx := range []context.Context{impatient, t.Context()} {
			if _, err := reader.Nodes(ctx, Recent); !errors.Is(err, context.DeadlineExceeded) || slurm.reads.Load() != 1 {
				t.Errorf("got %v after %d reads", err, slurm.reads.Load())
			}
		}
		wantRead(t, reader, Fresh, "one that acts", "2")
	})
}

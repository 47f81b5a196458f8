package fleet

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

func codesOn(board *problem.Board) string {
	var codes []string
	for _, p := range board.All() {
		codes = append(codes, p.Cluster+":"+string(p.Code))
	}
	return strings.Join(codes, " ")
}

func awaitCodes(t *testing.T, board *problem.Board, want string) {
	t.Helper()
	deadline := time.After(time.Minute)
	for codesOn(board) != want {
		select {
		case <-deadline:
			t.Fatalf("the problems are %q, want %q", codesOn(board), want)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func TestAPanicStopsOnlyThePassAndIsShown(t *testing.T) {
	b := newBench(t)
	var broken atomic.Bool
	broken.Store(true)
	b.Problems = new(problem.Board)
	b.LaunchBar = func(*cluster.Cluster, *cluster.Group) string {
		if broken.Load() {
			panic("a bug")
		}
		return ""
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { b.run(ctx, nil) })

	awaitCodes(t, b.Problems, "lab:InternalError")
	broken.Store(false)
	awaitCodes(t, b.Problems, "")
}

func TestPassesThatKeepFailingAreShownUnlessTheCauseIs(t *testing.T) {
	b := newBench(t)
	b.Problems = new(problem.Board)
	b.reportPass(time.Now(), errDown)
	awaitCodes(t, b.Problems, "")

	b.failingSince = time.Now().Add(-failingAfter)
	b.reportPass(time.Now(), errDown)
	awaitCodes(t, b.Problems, "lab:ReconcileFailing")

	b.Problems.Raise(problem.Problem{Code: "DiskFull"})
	b.reportPass(time.Now(), errDown)
	awaitCodes(t, b.Problems, ":DiskFull")
}

func TestOnlyInstancesOfAnEarlierServerAreRememberedAsUpdated(t *testing.T) {
	m := NewManager(Options{Machine: func(string) Machine { return idleMachine{} }})
	ended, end := context.WithCancel(t.Context())
	end()
	m.keepAccounts(ended, &cluster.Instance{ID: "older", LaunchedAt: m.started.Add(-time.Hour)})
	m.keepAccounts(ended, &cluster.Instance{ID: "newer", LaunchedAt: m.started.Add(time.Hour)})
	_, older := m.updated.Load("older")
	_, newer := m.updated.Load("newer")
	if !older || newer {
		t.Errorf("the older is remembered: %t; the newer: %t", older, newer)
	}
}

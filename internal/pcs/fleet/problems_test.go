package fleet

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/panics"
	"github.com/muster-hpc/muster/internal/lib/problem"
)

var errDown = errors.New("injected fault")

func newReport() *failureReport {
	return &failureReport{
		clusterID: "pcs_lab", clusterName: "lab", hasController: func() bool { return true },
		board: new(problem.Board), log: slog.New(slog.DiscardHandler),
	}
}

func wantCodes(t *testing.T, board *problem.Board, want string) {
	t.Helper()
	var codes []string
	for _, p := range board.All() {
		codes = append(codes, p.Cluster+":"+string(p.Code))
	}
	if got := strings.Join(codes, " "); got != want {
		t.Fatalf("the problems are %q, want %q", got, want)
	}
}

func TestPassesThatKeepFailingAreShownUnlessTheCauseIs(t *testing.T) {
	r, ctx := newReport(), t.Context()
	r.note(ctx, "scaler", time.Now(), errDown)
	wantCodes(t, r.board, "")

	r.note(ctx, "control", time.Now().Add(-failingAfter), errDown)
	wantCodes(t, r.board, "lab:ReconcileFailing")

	r.board.Raise(problem.Problem{Code: "DiskFull"})
	r.note(ctx, "control", time.Now(), errDown)
	wantCodes(t, r.board, ":DiskFull")
}

func TestAPanicIsShownUntilItsOwnLoopRecovers(t *testing.T) {
	r, ctx := newReport(), t.Context()
	r.note(ctx, "scaler", time.Now(), panics.Catch(func() error { panic("a bug") }))
	wantCodes(t, r.board, "lab:InternalError")

	r.note(ctx, "control", time.Now(), errDown)
	r.note(ctx, "control", time.Now(), nil)
	wantCodes(t, r.board, "lab:InternalError")

	r.note(ctx, "scaler", time.Now(), nil)
	wantCodes(t, r.board, "")
}

package problem

import (
	"fmt"
	"testing"
	"time"
)

func names(problems []Problem) (text string) {
	for _, p := range problems {
		text += fmt.Sprintf("%s/%s ", p.ClusterID, p.Code)
	}
	return text
}

func TestRaisingAgainKeepsTheStartAndReplacesTheWording(t *testing.T) {
	var board Board
	began := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	first := board.Raise(Problem{Code: "DiskFull", Cause: "old", Since: began})
	second := board.Raise(Problem{Code: "DiskFull", Cause: "new"})
	want := Problem{Code: "DiskFull", Severity: Critical, Cause: "new", Since: began}
	if all := board.All(); !first || second || len(all) != 1 || all[0] != want {
		t.Errorf("new: %t and then %t; the board has %+v", first, second, all)
	}
}

func TestOrderScopeAndClearing(t *testing.T) {
	var board Board
	board.Raise(Problem{ClusterID: "a", Code: "Lost", Severity: Warning})
	board.Raise(Problem{ClusterID: "b", Code: "Down"})
	board.Raise(Problem{ClusterID: "a", Code: "Down"})
	board.Raise(Problem{Code: "Full"})
	expect := func(problems []Problem, want string) {
		t.Helper()
		if got := names(problems); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect(board.All(), "/Full a/Down b/Down a/Lost ")
	expect(Stopping(Affecting("a", board.All())), "/Full a/Down ")
	board.ClearCluster("a")
	expect(board.All(), "/Full b/Down ")
	board.Clear("", "Down")
	board.Clear("", "Full")
	expect(board.All(), "b/Down ")
}

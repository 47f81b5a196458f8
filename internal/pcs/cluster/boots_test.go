package cluster

import (
	"testing"
	"time"
)

func TestBreakerCountsRounds(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(1000+second), 0) }
	var b Breaker
	want := func(when string, failures int) {
		t.Helper()
		if b.Failures != failures || b.Paused() != (failures == PauseAfter) {
			t.Fatalf("%s: %+v, want %d failures", when, b, failures)
		}
	}
	b.fail(&Instance{LaunchedAt: at(0)}, at(5))
	b.fail(&Instance{LaunchedAt: at(0)}, at(6))
	want("after two nodes of one round", 1)
	b.succeed()
	want("after a good boot", 0)

	b.fail(&Instance{LaunchedAt: at(10)}, at(11))
	first := b.RetryAt().Sub(at(11))
	b.fail(&Instance{LaunchedAt: at(0), Booted: true, JoinedAt: at(1)}, at(20))
	b.fail(&Instance{LaunchedAt: at(10), Booted: true}, at(21)) // its slurmd never started
	want("after a round, and an old node's reboot", 2)
	if second := b.RetryAt().Sub(at(20)); first <= 0 || second <= first {
		t.Fatalf("the waits are %s and %s", first, second)
	}
	b.fail(&Instance{LaunchedAt: at(30), Detail: "third"}, at(31))
	b.fail(&Instance{LaunchedAt: at(40), Detail: "fourth"}, at(41))
	b.succeed()
	if want("once paused", PauseAfter); b.Detail != "third" {
		t.Fatalf("the reason is %q", b.Detail)
	}
}

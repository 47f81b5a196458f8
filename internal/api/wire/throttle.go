package wire

import (
	"fmt"
	"maps"
	"sync"

	"golang.org/x/time/rate"
)

// RoleRequestsPerSecond is the most that the jobs of one instance may ask for together.
const RoleRequestsPerSecond = 500

// throttle limits each key apart, with a burst of one second's worth.
type throttle struct {
	// perSecond is an operator's limit, or zero for none.
	perSecond int

	mu       sync.Mutex
	limiters map[string]*rate.Limiter
	pruneAt  int
}

// admit never throttles an instance's own key: a busy script must not keep nodes from joining.
func (t *throttle) admit(caller Caller) *Refusal {
	switch {
	case caller.InstanceID != "":
		return nil
	case caller.Role != nil && !t.allow(caller.AccessKeyID, RoleRequestsPerSecond):
		return &Refusal{Throttled, fmt.Sprintf("the role of %s made more than %d requests a second; retry, more slowly",
			caller.Role.Session(), RoleRequestsPerSecond)}
	case caller.Role == nil && t.perSecond > 0 && !t.allow(caller.AccessKeyID, t.perSecond):
		return &Refusal{Throttled, fmt.Sprintf("this key made more than %d requests a second; retry, or raise requestsPerSecond in muster.yaml", t.perSecond)}
	}
	return nil
}

func (t *throttle) allow(key string, perSecond int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	limiter := t.limiters[key]
	if limiter == nil {
		if len(t.limiters) >= t.pruneAt { // instances come and go, and a full limiter is as good as a new one
			maps.DeleteFunc(t.limiters, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= float64(l.Burst()) })
			t.pruneAt = 2*len(t.limiters) + 64
		}
		limiter = rate.NewLimiter(rate.Limit(perSecond), perSecond)
		t.limiters[key] = limiter
	}
	return limiter.Allow()
}

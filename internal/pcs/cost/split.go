package cost

import (
	"cmp"
	"slices"
	"time"
)

// Span is the time from From until just before To.
type Span struct{ From, To time.Time }

// clip returns the time of the span that is nearest to t.
func (s Span) clip(t time.Time) time.Time {
	if t.After(s.To) {
		t = s.To
	}
	if t.Before(s.From) {
		return s.From
	}
	return t
}

// Charge is what an instance costs, and for how long.
type Charge struct {
	PerHour    Money     `json:"perHour"`
	LaunchedAt time.Time `json:"launchedAt"`
	// JoinedAt and EndedAt are zero until the instance has joined Slurm, and has ended.
	JoinedAt time.Time `json:"joinedAt,omitzero"`
	EndedAt  time.Time `json:"endedAt,omitzero"`
}

// within is the part of a period in which the instance lived. It may be empty.
func (c Charge) within(period Span) Span {
	life := Span{c.LaunchedAt, cmp.Or(c.EndedAt, period.To)}
	return Span{life.clip(period.From), life.clip(period.To)}
}

// Cost is what the instance cost in a period. It rounds the running total and
// not the part, so that the costs of periods that adjoin add up exactly.
func (c Charge) Cost(period Span) Money {
	period = c.within(period)
	return c.costOf(period.To.Sub(c.LaunchedAt)) - c.costOf(period.From.Sub(c.LaunchedAt))
}

func (c Charge) costOf(d time.Duration) Money {
	return Money(scale(int64(c.PerHour), int64(d), int64(time.Hour)))
}

// Use is a job's hold on instances: it has Held, Of all that they have together of one resource.
type Use struct {
	Span
	Held, Of int
}

// OrLarger returns the use with its share of another resource, if the instances have that and the share is larger.
func (u Use) OrLarger(held, of int) Use {
	if other := (Use{u.Span, held, of}); of > 0 && other.weight() > u.weight() {
		return other
	}
	return u
}

// whole is the weight of a use that has all of an instance. The usual counts of cores divide it.
const whole = 256 * 9 * 5 * 7 * 11 * 13

func (u Use) weight() int64 {
	if u.Held >= u.Of {
		return whole
	}
	return scale(whole, int64(max(u.Held, 0)), int64(u.Of))
}

// Breakdown is a cost by what it paid for. Total is the sum of the others.
type Breakdown struct {
	Jobs  Money `json:"jobs"`
	Boot  Money `json:"boot"`
	Idle  Money `json:"idle"`
	Total Money `json:"total"`
}

// Add adds another breakdown to this one.
func (b *Breakdown) Add(other Breakdown) {
	*b = Breakdown{b.Jobs + other.Jobs, b.Boot + other.Boot, b.Idle + other.Idle, b.Total + other.Total}
}

// Split divides the instance's cost in a period, and returns each use's share.
//
// The time before it joined is boot. After that a job pays for the part
// that it holds, and jobs that hold more than there are pay pro rata. The
// rest is idle, with what rounding takes from the shares.
func (c Charge) Split(period Span, uses []Use) (Breakdown, []Money) {
	period = c.within(period)
	working := Span{period.clip(cmp.Or(c.JoinedAt, period.To)), period.To}
	type edge struct {
		at   time.Duration
		use  int
		sign int64 // 1 where the use begins, -1 where it ends
	}
	edges := make([]edge, 0, 2*len(uses))
	for i, use := range uses {
		if from, to := working.clip(use.From), working.clip(use.To); from.Before(to) {
			edges = append(edges, edge{from.Sub(working.From), i, 1}, edge{to.Sub(working.From), i, -1})
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Compare(a.at, b.at) })

	// The meter runs with the clock, and slower while the instance is oversubscribed.
	// A use reads it twice, so the work does not grow with how many run at once.
	var meter, held int64
	var last time.Duration
	metered := make([]int64, len(uses))
	for _, e := range edges {
		meter, last = meter+scale(int64(e.at-last), whole, max(held, whole)), e.at
		metered[e.use] -= e.sign * meter
		held += e.sign * uses[e.use].weight()
	}

	split := Breakdown{Total: c.Cost(period), Boot: c.Cost(Span{period.From, working.From})}
	shares := make([]Money, len(uses))
	for i, use := range uses {
		shares[i] = c.costOf(time.Duration(scale(metered[i], use.weight(), whole)))
		split.Jobs += shares[i]
	}
	split.Idle = split.Total - split.Boot - split.Jobs
	return split, shares
}

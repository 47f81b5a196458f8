package cost

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

func TestSplit(t *testing.T) {
	charge := Charge{PerHour: 3600 * Dollar, LaunchedAt: second(0), JoinedAt: second(10), EndedAt: second(110)}
	use := func(from, to, cores int) Use { return Use{Span{second(from), second(to)}, cores, 4} }
	for name, test := range map[string]struct {
		uses []Use
		want []Money // in dollars
		idle Money
	}{
		"no job":                     {idle: 100},
		"two jobs share the cores":   {[]Use{use(10, 50, 1), use(30, 70, 2)}, []Money{10, 20}, 70},
		"oversubscribed":             {[]Use{use(10, 110, 4), use(50, 110, 2)}, []Money{80, 20}, 0},
		"beyond the instance's life": {[]Use{use(-5, 500, 2), use(0, 9, 4), use(200, 300, 4)}, []Money{50, 0, 0}, 50},
		"the largest share":          {[]Use{use(10, 110, 1).OrLarger(3, 4).OrLarger(1, 2).OrLarger(5, 0)}, []Money{75}, 25},
		"backwards":                  {[]Use{use(50, 40, 4)}, []Money{0}, 100},
	} {
		split, shares := charge.Split(Span{To: second(1000)}, test.uses)
		for i := range test.want {
			test.want[i] *= Dollar
		}
		if want := (Breakdown{(100 - test.idle) * Dollar, 10 * Dollar, test.idle * Dollar, 110 * Dollar}); split != want || !slices.Equal(shares, test.want) {
			t.Errorf("%s: got %v with shares %v, want %v with %v", name, split, shares, want, test.want)
		}
	}
}

// secondBySecond is the rule as the manual states it.
func secondBySecond(c Charge, period Span, uses []Use) []float64 {
	shares := make([]float64, len(uses))
	for at := period.From; at.Before(period.To) && !c.JoinedAt.IsZero(); at = at.Add(time.Second) {
		if at.Before(c.JoinedAt) || !c.EndedAt.IsZero() && !at.Before(c.EndedAt) {
			continue
		}
		parts, held := make([]float64, len(uses)), 0.0
		for i, use := range uses {
			if !at.Before(use.From) && at.Before(use.To) {
				parts[i] = min(1, float64(use.Held)/float64(use.Of))
				held += parts[i]
			}
		}
		for i := range uses {
			shares[i] += parts[i] / max(held, 1) * float64(c.PerHour) / 3600
		}
	}
	return shares
}

func TestSharesBootAndIdleAddUpToTheLifetimeCost(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		life := 1 + random.IntN(200)
		c := Charge{PerHour: Money(random.Int64N(1 << random.IntN(36))), LaunchedAt: second(0).Add(-time.Duration(random.IntN(1e9)))}
		if random.IntN(10) > 0 {
			c.JoinedAt = second(random.IntN(life))
		}
		if random.IntN(4) > 0 {
			c.EndedAt = second(life)
		}
		uses := make([]Use, random.IntN(12))
		for i := range uses {
			from := random.IntN(life+20) - 10
			uses[i] = Use{Span{second(from), second(from + random.IntN(life))}, 1 + random.IntN(40), 1 + random.IntN(100)}
		}
		cut := second(random.IntN(life))
		lifetime := Money(int64(c.PerHour) * second(life).Sub(c.LaunchedAt).Microseconds() / time.Hour.Microseconds())

		var sum Breakdown
		for _, period := range []Span{{second(-5), cut}, {cut, second(life)}} {
			split, shares := c.Split(period, uses)
			var jobs Money
			for i, want := range secondBySecond(c, period, uses) {
				if jobs += shares[i]; float64(shares[i]) > want*1.0001+1 || float64(shares[i]) < want*0.9999-2 {
					t.Fatalf("seed %d: use %d pays %d, want %.1f", seed, i, shares[i], want)
				}
			}
			if min(split.Boot, split.Idle) < 0 || jobs != split.Jobs || jobs+split.Boot+split.Idle != split.Total {
				t.Fatalf("seed %d: shares of %d in %+v", seed, jobs, split)
			}
			sum.Add(split)
		}
		if whole := c.Cost(Span{To: second(life)}); sum.Total != whole || whole < lifetime || whole > lifetime+1+c.PerHour/3600e6 {
			t.Fatalf("seed %d: the periods add up to %d and the whole is %d, want %d", seed, sum.Total, whole, lifetime)
		}
	}
}

func TestBudgets(t *testing.T) {
	sunday := time.Date(2026, 3, 1, 23, 30, 0, 0, time.FixedZone("east", 3600))
	for text, want := range map[string]string{
		"500": "$500.00 since 0001-01-01", "0.0425/day": "$0.0425 a day since 2026-03-01",
		"12.5/week": "$12.50 a week since 2026-02-23", "0/month": "$0.00 a month since 2026-03-01",
	} {
		budget, err := ParseBudget(text)
		if got := budget.String() + " since " + budget.Period.Start(sunday).Format(time.DateOnly); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "1e3", "NaN", "$5", "5/", "5/year", "1,000", "0.0000001", "9999999999999", "5\n"} {
		if _, err := ParseBudget(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestMoneyIsExactInJSON(t *testing.T) {
	const amount Money = 999_999_999_999_000_001
	text, _ := json.Marshal(amount)
	var back Money
	if err := json.Unmarshal(text, &back); err != nil || back != amount || string(text) != "999999999999.000001" {
		t.Errorf("got %s, and %d back: %v", text, back, err)
	}
}

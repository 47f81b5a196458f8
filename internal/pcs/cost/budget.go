package cost

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Budget is the most that may be spent in each period.
type Budget struct {
	Limit  Money
	Period Period
}

// Period is a unit of the calendar in UTC, or Lifetime.
type Period string

// The periods. A week begins on Monday.
const (
	Lifetime Period = ""
	Day      Period = "day"
	Week     Period = "week"
	Month    Period = "month"
)

// ParseBudget reads dollars with an optional period, such as "500" or "12.50/day".
func ParseBudget(text string) (Budget, error) {
	amount, period, recurs := strings.Cut(text, "/")
	limit, ok := parseDecimal(amount)
	if !ok || recurs && !slices.Contains([]Period{Day, Week, Month}, Period(period)) {
		return Budget{}, fmt.Errorf("must be US dollars, alone or with /day, /week or /month, such as 500 or 12.50/day, not %q", text)
	}
	return Budget{limit, Period(period)}, nil
}

func (b Budget) String() string {
	if b.Period == Lifetime {
		return b.Limit.String()
	}
	return b.Limit.String() + " a " + string(b.Period)
}

// Start is when the period that holds t began. It is the zero time for Lifetime.
func (p Period) Start(t time.Time) time.Time {
	t = t.UTC()
	year, month, day := t.Date()
	switch p {
	case Lifetime:
		return time.Time{}
	case Week:
		day -= (int(t.Weekday()) + 6) % 7
	case Month:
		day = 1
	}
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

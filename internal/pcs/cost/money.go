// Package cost is the arithmetic of costs: amounts, budgets, and how an
// instance's cost is split. It is pure, and uses whole numbers, so that sums are exact.
package cost

import (
	"fmt"
	"math"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Money is millionths of a US dollar, and is never negative. In JSON it is a number of dollars.
type Money int64

// Dollar is one US dollar.
const Dollar Money = 1_000_000

// FromDollars rounds a price to the nearest Money.
func FromDollars(dollars float64) Money { return Money(math.Round(dollars * float64(Dollar))) }

// Dollars is for charts and metrics, which need not be exact.
func (m Money) Dollars() float64 { return float64(m) / float64(Dollar) }

// Decimal is the exact number of dollars, such as "1.250000".
func (m Money) Decimal() string { return fmt.Sprintf("%d.%06d", m/Dollar, m%Dollar) }

// String is for people: "$1.25", with more places only for less than a dollar, as in "$0.0042".
func (m Money) String() string {
	if m >= Dollar {
		cents := (m + Dollar/200) / (Dollar / 100)
		return fmt.Sprintf("$%d.%02d", cents/100, cents%100)
	}
	exact := m.Decimal()
	return "$" + exact[:len("0.00")] + strings.TrimRight(exact[len("0.00"):], "0")
}

var decimalForm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([0-9]{1,12})(?:\.([0-9]{1,6}))?$`) })

func parseDecimal(text string) (Money, bool) {
	parts := decimalForm().FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	n, err := strconv.ParseInt(parts[1]+(parts[2] + "000000")[:6], 10, 64)
	return Money(n), err == nil
}

// MarshalJSON implements json.Marshaler.
func (m Money) MarshalJSON() ([]byte, error) { return []byte(m.Decimal()), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (m *Money) UnmarshalJSON(text []byte) error {
	var ok bool
	if *m, ok = parseDecimal(string(text)); !ok {
		return fmt.Errorf("%.40s is not a number of dollars with up to six places", text)
	}
	return nil
}

// scale is a*b/c rounded down, for operands that are not negative. It stops at the largest int64.
func scale(a, b, c int64) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high >= uint64(c) {
		return math.MaxInt64
	}
	quotient, _ := bits.Div64(high, low, uint64(c))
	return int64(min(quotient, math.MaxInt64))
}

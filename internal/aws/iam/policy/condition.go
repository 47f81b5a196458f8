package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// condition is one key under one operator. All of a statement's must hold.
type condition struct {
	// compare is nil for Null, which asks only whether the key is there.
	compare       comparison
	not, ifExists bool
	// quantifier is forAll, forAny or "".
	quantifier string
	key        string
	values     []string
}

const forAll, forAny = "ForAllValues", "ForAnyValue"

// comparison says whether a request's value agrees with one of a policy's.
type comparison func(wanted pattern, got string) truth

// operator returns the comparison of an operator that has no quantifier and no IfExists, or nil.
func operator(name string) (compare comparison, not bool) {
	not = strings.Contains(name, "Not")
	positive := strings.Replace(name, "Not", "", 1)
	if relation, ok := strings.CutPrefix(positive, "Numeric"); ok {
		return ordered(relation, func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }), not
	}
	if relation, ok := strings.CutPrefix(positive, "Date"); ok {
		return ordered(relation, parseDate), not
	}
	switch positive {
	case "StringEquals", "BinaryEquals":
		compare = func(wanted pattern, got string) truth { return truthOf(wanted.String() == got) }
	case "StringEqualsIgnoreCase", "Bool":
		compare = func(wanted pattern, got string) truth { return truthOf(strings.EqualFold(wanted.String(), got)) }
	case "StringLike":
		compare = func(wanted pattern, got string) truth { return truthOf(wanted.matches(got)) }
	case "ArnEquals", "ArnLike": // AWS treats them alike
		compare = func(wanted pattern, got string) truth { return truthOf(wanted.matchesARN(got)) }
	case "IpAddress":
		compare = inRange
	}
	return compare, not
}

func ordered(relation string, parse func(string) (float64, error)) comparison {
	orders := map[string][]int{"Equals": {0}, "LessThan": {-1}, "LessThanEquals": {-1, 0}, "GreaterThan": {1}, "GreaterThanEquals": {0, 1}}[relation]
	if orders == nil {
		return nil
	}
	return func(wanted pattern, got string) truth {
		limit, limitErr := parse(wanted.String())
		value, valueErr := parse(got)
		if limitErr != nil || valueErr != nil {
			return unknown
		}
		return truthOf(slices.Contains(orders, cmp.Compare(value, limit)))
	}
}

// parseDate returns Unix seconds, which is also a way to write a date.
func parseDate(text string) (float64, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return float64(at.Unix()), nil
		}
	}
	return strconv.ParseFloat(text, 64)
}

func inRange(wanted pattern, got string) truth {
	address, addressErr := netip.ParseAddr(got)
	if only, err := netip.ParseAddr(wanted.String()); err == nil && addressErr == nil {
		return truthOf(only == address)
	}
	block, blockErr := netip.ParsePrefix(wanted.String())
	if addressErr != nil || blockErr != nil {
		return unknown
	}
	return truthOf(block.Contains(address))
}

// scalar is a condition's value, which may be written as a number or a boolean.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	if strings.ContainsAny(string(text[:1]), `"{[`) {
		return json.Unmarshal(text, (*string)(s))
	}
	*s = scalar(text)
	return nil
}

func parseConditions(text json.RawMessage) (all []condition, err error) {
	var block map[string]map[string]oneOrMany[scalar]
	if text != nil && json.Unmarshal(text, &block) != nil {
		return nil, errors.New(`has a bad Condition: write it as {"OPERATOR": {"KEY": "VALUE"}}`)
	}
	for _, name := range slices.Sorted(maps.Keys(block)) {
		c, known := parseOperator(name)
		if !known {
			return nil, fmt.Errorf("has the condition operator %.80q, which IAM lacks; use one such as StringEquals, StringLike, ArnLike or Bool", name)
		}
		for _, key := range slices.Sorted(maps.Keys(block[name])) {
			c.key, c.values = key, nil
			for _, value := range block[name][key] {
				c.values = append(c.values, string(value))
			}
			all = append(all, c)
		}
	}
	return all, nil
}

func parseOperator(name string) (c condition, known bool) {
	if quantifier, rest, quantified := strings.Cut(name, ":"); quantified {
		if quantifier != forAll && quantifier != forAny {
			return c, false
		}
		c.quantifier, name = quantifier, rest
	}
	if name == "Null" {
		return c, true
	}
	name, c.ifExists = strings.CutSuffix(name, "IfExists")
	c.compare, c.not = operator(name)
	return c, c.compare != nil
}

func (s statement) holds(c condition, keys lookup) truth {
	got, understood := keys(c.key)
	switch {
	case !understood:
		return unknown
	case c.compare == nil:
		absent := strconv.FormatBool(len(got) == 0)
		return truthOf(slices.ContainsFunc(c.values, func(value string) bool { return strings.EqualFold(value, absent) }))
	case len(got) == 0:
		return truthOf(c.ifExists || c.quantifier == forAll || c.quantifier == "" && c.not)
	}
	every, some := yes, no
	for _, value := range got {
		agrees := s.anyMatch(c.values, keys, func(wanted pattern) truth { return c.compare(wanted, value) }).negatedIf(c.not)
		every, some = min(every, agrees), max(some, agrees)
	}
	if c.quantifier == forAll || c.quantifier == "" && c.not {
		return every
	}
	return some
}

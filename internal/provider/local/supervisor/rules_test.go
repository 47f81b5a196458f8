package supervisor

import "testing"

func TestRulesAreAddedToUnlessOneMustGo(t *testing.T) {
	for _, c := range []struct {
		old, next ruleset
		want      string
	}{
		{nil, ruleset{"base;", "a;"}, "base;a;"},
		{ruleset{"base;", "a;"}, ruleset{"base;", "a;"}, ""},
		{ruleset{"base;", "b;"}, ruleset{"base;", "a;", "b;"}, "a;"},
		{ruleset{"base;", "a;", "b;"}, ruleset{"base;", "b;"}, "base;b;"},
		{ruleset{"base;", "a;"}, ruleset{"base;", "b;"}, "base;b;"},
		{ruleset{"base;", "a;"}, ruleset{"other;", "a;", "b;"}, "other;a;b;"},
	} {
		if got := c.next.after(c.old); got != c.want {
			t.Errorf("from %q to %q: got %q, want %q", c.old, c.next, got, c.want)
		}
	}
}

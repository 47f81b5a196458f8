package userdata

import (
	"slices"
	"strings"
)

// merger holds cloud-init's rules for joining a part to those before it: the
// options of "dict", "list" and "str". Where it has no rule, the old value stays.
type merger struct {
	*report
	rules map[string][]string
}

const (
	defaultRules = "dict(replace)+list()+str()"
	keepBoth     = "to keep both, give the later part merge_how: list(append)+dict(no_replace,recurse_list)"
)

// mergeParts returns one mapping of all that the parts set.
func mergeParts(parts []part, r *report) *value {
	merged := &value{kind: mapping}
	reader := yamlReader{report: r}
	for _, p := range parts {
		v := reader.read(p)
		if v == nil {
			continue
		}
		m := merger{r, map[string][]string{}}
		before := r.mistakes
		for _, key := range []string{"merge_how", "merge_type"} {
			if i := v.index(key); i >= 0 {
				m.addRulesOf(v.fields[i].value)
				v.fields = slices.Delete(v.fields, i, i+1)
			}
		}
		m.addRules(p.mergeHow, p.start)
		if len(m.rules) == 0 {
			m.addRules(defaultRules, p.start)
		}
		if _, ok := m.rules["dict"]; !ok && r.mistakes == before {
			r.fault(p.start, "nothing in the cloud-config %s runs, as its merge rules lack one for dict; add dict(no_replace,recurse_list)", p.name)
		}
		if r.mistakes == before {
			m.mergeFields(merged, v)
		}
	}
	return merged
}

func (m merger) addRulesOf(v *value) {
	m.addRules(v.text, v.at)
	for _, item := range v.items {
		words := item.items // the name, then the options
		if name, settings := item.index("name"), item.index("settings"); name >= 0 && settings >= 0 {
			words = append([]*value{item.fields[name].value}, item.fields[settings].value.items...)
		}
		texts := []string{}
		for _, word := range words {
			texts = append(texts, word.text)
		}
		name, options, _ := strings.Cut(strings.Join(texts, ","), ",")
		m.addRules(name+"("+options+")", item.at)
	}
}

func (m merger) addRules(text string, at place) {
	for rule := range strings.SplitSeq(strings.NewReplacer("-", "_", " ", "").Replace(strings.ToLower(text)), "+") {
		name, options, _ := strings.Cut(rule, "(")
		options, closed := strings.CutSuffix(strings.TrimSpace(options), ")")
		if _, set := m.rules[name]; rule == "" || set {
			continue
		}
		if !closed || name != "dict" && name != "list" && name != "str" {
			m.fault(at, "the cloud-config does not run, as %q is no merge rule; write rules as in list(append)+dict(recurse_list)", rule)
			continue
		}
		m.rules[name] = strings.Split(strings.ReplaceAll(options, "recurse_array", "recurse_list"), ",")
	}
}

func (m merger) has(rule, option string) bool { return slices.Contains(m.rules[rule], option) }

func (m merger) recurses(rule string, next *value) bool {
	return next.kind == list && m.has(rule, "recurse_list") || next.kind == scalar && m.has(rule, "recurse_str") ||
		next.kind == mapping && (rule == "dict" || m.has(rule, "recurse_dict"))
}

func (m merger) merge(old, next *value) *value {
	switch {
	case old.kind == mapping && next.kind == mapping:
		m.mergeFields(old, next)
	case old.kind == list && next.kind == list && m.rules["list"] != nil:
		m.mergeItems(old, next)
	case old.kind == scalar && next.kind == scalar && m.has("str", "append"):
		old.text += next.text
	case old.kind == scalar && m.rules["str"] != nil:
		return next
	default:
		m.notice(next.at, "this has no effect, as the value at %s stands; %s", old.at, keepBoth)
	}
	return old
}

func (m merger) mergeFields(old, next *value) {
	for _, f := range next.fields {
		switch i := old.index(f.key); {
		case i < 0:
			old.fields = append(old.fields, f)
		case f.value.kind == null && m.has("dict", "allow_delete"):
			old.fields = slices.Delete(old.fields, i, i+1)
		case m.has("dict", "replace"):
			m.notice(old.fields[i].at, "%q has no effect, as the one at %s replaces it; %s", f.key, f.at, keepBoth)
			old.fields[i] = f
		case m.recurses("dict", f.value):
			old.fields[i].value = m.merge(old.fields[i].value, f.value)
		default:
			m.notice(f.at, "%q has no effect, as the one at %s stands; %s", f.key, old.fields[i].at, keepBoth)
		}
	}
}

func (m merger) mergeItems(old, next *value) {
	switch {
	case m.has("list", "append"):
		old.items = append(old.items, next.items...)
	case m.has("list", "prepend"):
		old.items = append(next.items, old.items...)
	case m.has("list", "no_replace") && !m.has("list", "replace"):
		m.notice(next.at, "the list has no effect, as the one at %s stands; %s", old.at, keepBoth)
	default:
		m.notice(next.at, "the list replaces items of the one at %s, and adds none; %s", old.at, keepBoth)
		for i, item := range next.items[:min(len(old.items), len(next.items))] {
			if m.recurses("list", item) {
				item = m.merge(old.items[i], item)
			}
			old.items[i] = item
		}
	}
}

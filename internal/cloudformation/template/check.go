package template

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const nestedStackType = "AWS::CloudFormation::Stack"

// ErrUnavailable marks a Loader's error for a template that may well exist, but cannot be had here.
var ErrUnavailable = errors.New("the nested template is not checked")

// Loader reads the template that a TemplateURL in the file parent names.
type Loader func(parent, url string) (file string, data []byte, err error)

// Findings are what Check found. Each list has a file's entries together, in the order of their lines.
type Findings struct {
	// Files has each template that was read once, the root one first.
	Files    []string  `json:"files"`
	Problems []Problem `json:"problems"`
	Notices  []Problem `json:"notices"`
}

// Check finds what is wrong with a template and those nested in it, with no
// server. What only a server knows, and parameters with no value, are taken as not yet known.
func Check(ctx context.Context, file string, data []byte, in Input, load Loader) Findings {
	c := &checker{Findings: Findings{Problems: []Problem{}, Notices: []Problem{}}, load: load, seen: map[Problem]bool{}, parsed: map[string]*Template{}}
	in.AllowMissing = true
	if t := c.parse(file, data); t != nil {
		c.check(ctx, []string{file}, t, in)
	}
	for _, found := range [][]Problem{c.Problems, c.Notices} {
		slices.SortStableFunc(found, func(a, b Problem) int {
			if a.File != b.File {
				return slices.Index(c.Files, a.File) - slices.Index(c.Files, b.File)
			}
			return a.Line - b.Line
		})
	}
	return c.Findings
}

type checker struct {
	Findings
	load   Loader
	stacks int
	// parsed has nil for a file that cannot be read.
	parsed map[string]*Template
	// seen keeps a template that is nested twice from being reported twice.
	seen map[Problem]bool
}

func (c *checker) add(to *[]Problem, found ...Problem) {
	for _, p := range found {
		if !c.seen[p] {
			c.seen[p], *to = true, append(*to, p)
		}
	}
}

func (c *checker) addError(err error) {
	problems, _ := errors.AsType[Problems](err)
	c.add(&c.Problems, problems...)
}

// checked is a nested template that has been checked.
type checked struct {
	*Bound
	outputs []Output
}

func (c *checker) parse(file string, data []byte) *Template {
	t, done := c.parsed[file]
	if !done {
		var err error
		t, err = Parse(file, data)
		c.addError(err)
		c.parsed[file], c.Files = t, append(c.Files, file)
	}
	return t
}

// check takes the chain of files from the root to this one.
func (c *checker) check(ctx context.Context, chain []string, t *Template, in Input) *checked {
	b, err := t.Bind(ctx, in, Offline{})
	c.addError(err)
	c.add(&c.Notices, b.Notices...)

	// Only the outputs of nested stacks can add to what Bind has found.
	env := nestedOutputs{stacks: map[string]*checked{}}
	for _, r := range b.Resources {
		usesOutputs := slices.ContainsFunc(r.DependsOn, func(name string) bool { return env.stacks[name] != nil })
		if ctx.Err() != nil || r.Type != nestedStackType && !usesOutputs {
			continue
		}
		properties, err := b.Properties(ctx, r, env)
		c.addError(err)
		if r.Type == nestedStackType {
			env.stacks[r.LogicalID] = c.checkNested(ctx, chain, b, r, properties, in)
		}
	}
	outputs, err := b.Outputs(ctx, env)
	c.addError(err)
	return &checked{b, outputs}
}

func (c *checker) checkNested(ctx context.Context, chain []string, parent *Bound, r *Resource, properties Value, in Input) *checked {
	say := func(to *[]Problem, property, format string, args ...any) *checked {
		c.add(to, parent.Locate(r, property, fmt.Sprintf(format, args...)))
		return nil
	}
	url, known := properties.Member("TemplateURL").Text()
	if !known {
		if properties.Member("TemplateURL").Known() {
			return nil // the schema has said what is wrong
		}
		return say(&c.Notices, "TemplateURL", "%v, since its address is not yet known", ErrUnavailable)
	}
	if c.stacks++; c.stacks > maxCheckedStacks {
		return say(&c.Problems, "", "there are more than the limit of %d nested stacks; use fewer", maxCheckedStacks)
	}
	file, data, err := c.load(chain[len(chain)-1], url)
	chain = append(slices.Clip(chain), file)
	switch {
	case errors.Is(err, ErrUnavailable):
		return say(&c.Notices, "TemplateURL", "%v", err)
	case err != nil:
		return say(&c.Problems, "TemplateURL", "%v", err)
	case r.Uncertain && slices.Index(chain, file) < len(chain)-1:
		return nil // a condition may end the recursion
	case len(chain) > MaxNesting+1:
		return say(&c.Problems, "TemplateURL", "stacks nest deeper than the limit of %d: %s; see that no template includes itself", MaxNesting, strings.Join(chain, " -> "))
	}

	t := c.parse(file, data)
	if t == nil {
		return nil
	}
	in.StackName, in.StackID, in.IgnoreDefaults = "", "", false
	in.Parameters = c.passParameters(parent, r, properties.Member("Parameters"), t)
	if !r.Uncertain {
		return c.check(ctx, chain, t, in)
	}
	// The stack may not be made at all, so what is wrong in it may not count.
	certain := len(c.Problems)
	nested := c.check(ctx, chain, t, in)
	for _, p := range c.Problems[certain:] {
		delete(c.seen, p)
		p.Message = fmt.Sprintf("if the condition of %s is true, this is a problem: %s", r.LogicalID, p.Message)
		c.add(&c.Notices, p)
	}
	c.Problems = c.Problems[:certain]
	return nested
}

// passParameters returns those that the nested template declares. A missing or
// surplus one is the parent's mistake, so it is reported at the parent's line.
func (c *checker) passParameters(parent *Bound, r *Resource, given Value, nested *Template) map[string]Value {
	passed, declared := map[string]Value{}, map[string]bool{}
	for _, p := range nested.Parameters {
		declared[p.Name] = true
		if value := given.Member(p.Name); value.data != nil {
			passed[p.Name] = value
		} else if p.at.get("Default") == nil {
			c.add(&c.Problems, parent.Locate(r, "Parameters", fmt.Sprintf("%s needs the parameter %s, which has no Default; pass it", nested.File, p.Name)))
		}
	}
	surplus := slices.DeleteFunc(sortedKeys(given.Members()), func(name string) bool { return declared[name] })
	for _, name := range surplus[:min(len(surplus), maxProblems)] {
		c.add(&c.Problems, parent.Locate(r, "Parameters."+name, nested.File+" has no such parameter"+new(report).choices(name, keys(declared), "remove it")))
	}
	return passed
}

// nestedOutputs is the Environment that knows only the outputs of the nested templates that have been checked.
type nestedOutputs struct {
	Offline
	stacks map[string]*checked
}

// Attribute implements Environment.
func (env nestedOutputs) Attribute(_ context.Context, logicalID, attribute string) (Value, error) {
	stack := env.stacks[logicalID]
	name, isOutput := strings.CutPrefix(attribute, "Outputs.")
	if stack == nil || !isOutput {
		return Unknown(), nil
	}
	if i := slices.IndexFunc(stack.outputs, func(o Output) bool { return o.Name == name }); i >= 0 {
		return stack.outputs[i].Value, nil
	}
	declared := map[string]bool{}
	for _, entry := range stack.Template.root.get("Outputs").members() {
		if strings.HasPrefix(entry.key, loopPrefix) {
			return Unknown(), nil
		}
		declared[entry.key] = true
	}
	if declared[name] {
		return Value{}, fmt.Errorf("%s has no value for the output %s with these parameters; see its Condition", stack.Template.File, name)
	}
	return Value{}, mistake{fmt.Errorf("%s has no output %.255q%s", stack.Template.File, name, new(report).choices(name, keys(declared), ""))}
}

package stack

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Source is where a request's template is. Exactly one of Body, URL and Previous is set.
type Source struct {
	Body []byte
	URL  string
	// Previous means the template that the stack has.
	Previous bool
	// File is the name that problems give for Body.
	File string
	// Local, if set, is asked first for each nested template, while the request is
	// checked. The location is a URL, or a path from the outermost template's folder.
	Local func(location string) (body []byte, found bool, err error)
}

// Request is what a stack is to become. What is wrong in its templates or
// parameters comes back as template.Problems, and all else that is the user's to fix as a fault.
type Request struct {
	Region string
	// Name may be the ARN of a stack that exists.
	Name       string
	Source     Source
	Parameters map[string]string
	// Keep names the parameters that keep the values they have. With KeepRest, all that are not given do.
	Keep     []string
	KeepRest bool
	// Tags, NotificationARNs and RoleARN stay as they are if they are nil or "".
	Tags             map[string]string
	NotificationARNs []string
	RoleARN          string
	Capabilities     []string
	// Notices are kept with the template's.
	Notices []string
	Execution
	// Protect turns on a new stack's termination protection.
	Protect bool
}

// Execution is how an operation is to go. Operation explains each field.
type Execution struct {
	Token                string
	OnFailure            OnFailure
	Timeout              time.Duration
	RetainExceptOnCreate bool
}

// ErrNoChanges is what an update gives that would change nothing. Clients match its words.
var ErrNoChanges error = &fault.Error{Kind: fault.KindInvalid, Message: "No updates are to be performed."}

const (
	maxTags = 50
	// planTimeout bounds the fetching and checking of a request's templates.
	planTimeout = 50 * time.Second
)

// proposal is a request that has been checked against a stack as it then was.
type proposal struct {
	stack      *Stack
	deployment *deployment
	plan       *Plan
}

// propose checks a request for a stack, which may not be stored yet.
func (e *Engine) propose(ctx context.Context, s *Stack, r Request) (*proposal, error) {
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	if err := checkSettings(r); err != nil {
		return nil, err
	}
	d, texts, err := e.read(ctx, s, r.Source)
	if err != nil {
		return nil, err
	}
	d.Tags, d.NotificationARNs, d.RoleARN, d.Capabilities = r.Tags, r.NotificationARNs, cmp.Or(r.RoleARN, s.RoleARN), r.Capabilities
	if r.Tags == nil {
		d.Tags = s.Tags
	}
	if r.NotificationARNs == nil {
		d.NotificationARNs = s.NotificationARNs
	}
	if d.Notices = r.Notices; d.RoleARN != "" {
		d.Notices = append(d.Notices, "RoleARN has no effect here: a stack may make whatever its caller may")
	}
	if len(d.NotificationARNs) > 0 {
		d.Notices = append(d.Notices, "NotificationARNs has no effect here: Muster sends no notifications")
	}
	values, err := r.values(s, d)
	if err != nil {
		return nil, err
	}
	plan, err := e.planTree(ctx, s, d, template.Input{Parameters: values}, library{texts, r.Source.Local})
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fault.Invalid("TemplateURL", "the templates could not all be read and checked within %s; copy them to a bucket with `aws s3 cp`", planTimeout)
	}
	return &proposal{s, d, plan}, err
}

func (r Request) values(s *Stack, d *deployment) (map[string]template.Value, error) {
	values, present := map[string]template.Value{}, s.values()
	if r.KeepRest {
		parsed, err := template.Parse(withoutQuery(d.File), []byte(d.Text))
		if err != nil {
			return nil, err
		}
		for _, declared := range parsed.Parameters {
			if value, has := present[declared.Name]; has {
				values[declared.Name] = value
			}
		}
	}
	for name, text := range r.Parameters {
		values[name] = template.Text(text)
	}
	for _, name := range r.Keep {
		var has bool
		if values[name], has = present[name]; !has {
			return nil, fault.Invalid("Parameters", "%s has no previous value to use; give it one", name)
		}
	}
	return values, nil
}

func checkSettings(r Request) error {
	var bad fault.List
	if len(r.Tags) > maxTags {
		bad.Add("Tags", "a stack may have %d, not %d", maxTags, len(r.Tags))
	}
	for _, key := range slices.Sorted(maps.Keys(r.Tags)) {
		if key == "" || len([]rune(key)) > 128 || len([]rune(r.Tags[key])) > 256 {
			bad.Add("Tags", "%q: a key must have from 1 to 128 characters, and a value at most 256", key)
		} else if account.ReservedTag(key) {
			bad.Add("Tags", "%q: keys that start with aws: are reserved; choose another", key)
		}
	}
	known := []string{CapabilityIAM, CapabilityNamedIAM, CapabilityAutoExpand}
	for _, capability := range r.Capabilities {
		if !slices.Contains(known, capability) {
			bad.Add("Capabilities", "there is no %q%s", capability, fault.Suggest(capability, known))
		}
	}
	return bad.Err()
}

// read returns a deployment with a source's template, and the nested templates that are at hand.
func (e *Engine) read(ctx context.Context, s *Stack, source Source) (d *deployment, nested map[string]string, err error) {
	file, body := cmp.Or(source.File, "template"), source.Body
	switch given := [...]bool{len(body) > 0, source.URL != "", source.Previous}; given {
	case [...]bool{true, false, false}:
	case [...]bool{false, true, false}:
		if file = source.URL; len(file) > 5120 {
			return nil, nil, fault.Invalid("TemplateURL", "must have at most 5120 characters")
		}
		if body, err = e.Fetch(ctx, file); err != nil {
			return nil, nil, fault.Invalid("TemplateURL", "cannot read %s: %v", withoutQuery(file), err)
		}
	case [...]bool{false, false, true}:
		return e.readPrevious(ctx, s)
	default:
		return nil, nil, fault.Invalid("TemplateBody", "give exactly one of TemplateBody, TemplateURL and, for an update, UsePreviousTemplate")
	}
	text, err := readText(withoutQuery(file), body)
	return newDeployment(s, file, text), map[string]string{}, err
}

func (e *Engine) readPrevious(ctx context.Context, s *Stack) (*deployment, map[string]string, error) {
	previous, err := store.Read(ctx, e.DB, func(tx *store.Tx) (*deployment, error) { return deployments.Get(tx, s.Target) })
	if err != nil {
		return nil, nil, err
	} else if previous == nil {
		return nil, nil, fault.Invalid("UsePreviousTemplate", "the stack has no template yet; give TemplateBody or TemplateURL")
	}
	nested := map[string]string{}
	for location, text := range previous.Nested {
		if !isURL(location) {
			nested[location] = text
		}
	}
	return newDeployment(s, previous.File, previous.Text), nested, nil
}

// Plan returns what Create would do if there is no such stack, and otherwise what Update would.
func (e *Engine) Plan(ctx context.Context, r Request) (*Plan, error) {
	s, err := store.Read(ctx, e.DB, func(tx *store.Tx) (*Stack, error) { return lookUp(tx, r.Region, r.Name) })
	switch {
	case err != nil:
	case s == nil || s.Status == RollbackComplete || s.Status == ReviewInProgress:
		s, err = newStack(r.Region, r.Name), checkName("StackName", r.Name)
	default:
		err = s.mayUpdate(DoNothing)
	}
	if err != nil {
		return nil, err
	}
	proposed, err := e.propose(ctx, s, r)
	if err != nil {
		return nil, err
	}
	return proposed.plan, nil
}

// Summary is what can be said of a template with no parameters given.
type Summary struct {
	*template.Template
	Need Need
}

// Summarise reads a template. With strict, any problem in it is an error; otherwise only one that stops it being read.
func (e *Engine) Summarise(ctx context.Context, s *Stack, source Source, strict bool) (*Summary, error) {
	d, _, err := e.read(ctx, cmp.Or(s, &Stack{}), source)
	if err != nil {
		return nil, err
	}
	parsed, err := template.Parse(withoutQuery(d.File), []byte(d.Text))
	if err != nil {
		return nil, err
	}
	bound, err := parsed.Bind(ctx, template.Input{AllowMissing: true, Types: e.Registry}, template.Offline{})
	if err != nil && strict {
		return nil, err
	}
	return &Summary{parsed, e.neededBy(ctx, bound)}, nil
}

package stack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Settings are what a stack was deployed with, besides its template.
type Settings struct {
	Description      string            `json:"description,omitempty"`
	Parameters       []Parameter       `json:"parameters,omitempty"`
	Tags             map[string]string `json:"tags,omitempty"`
	Capabilities     []string          `json:"capabilities,omitempty"`
	RoleARN          string            `json:"roleArn,omitempty"`
	NotificationARNs []string          `json:"notificationArns,omitempty"`
	// Imports has the names of the exports that the template uses.
	Imports []string `json:"imports,omitempty"`
}

// Parameter is a parameter's value.
type Parameter struct {
	Name string `json:"name"`
	Text
	// Resolved is what SSM held, for a parameter of an SSM type.
	Resolved string `json:"resolved,omitempty"`
}

// deployment is all that a stack is asked to be.
type deployment struct {
	ID      string `json:"id"`
	StackID string `json:"stackId"`
	// File is the template's location, or the name that its sender gave it.
	File string `json:"file"`
	Text string `json:"text"`
	// Nested has, for the outermost stack, the nested templates by location, as they were when checked.
	Nested map[string]string `json:"nested,omitempty"`
	Settings
	Notices []string `json:"notices,omitempty"`
}

var deployments = store.Table[deployment]{Name: "stack_deployments", Key: func(d *deployment) store.Key {
	return store.Key{ID: d.ID, Scope: d.StackID}
}}

func newDeployment(s *Stack, file, text string) *deployment {
	return &deployment{ID: ids.Hex(24), StackID: s.ID, File: file, Text: text}
}

// aim makes a deployment the stack's target, and takes hold of its imports. The caller stores the stack.
func (s *Stack) aim(tx *store.Tx, d *deployment) error {
	for _, name := range d.Imports {
		if _, err := findExport(tx, s.Region, name); err != nil {
			return err
		}
		if err := uses.Put(tx, &use{Region: s.Region, Export: name, StackID: s.ID, RootID: s.RootID}); err != nil {
			return err
		}
	}
	if s.Target != s.Stable && s.Target != d.ID {
		if err := deployments.Delete(tx, s.Target); err != nil {
			return err
		}
	}
	s.Target, s.Settings = d.ID, d.Settings
	return deployments.Put(tx, d)
}

// asInput returns the parameters as they were bound before.
func (s Settings) asInput() template.Input {
	return template.Input{Parameters: s.values(), Resolved: s.resolvedFor(nil)}
}

func (s Settings) values() map[string]template.Value {
	values := map[string]template.Value{}
	for _, p := range s.Parameters {
		values[p.Name] = p.value()
	}
	return values
}

// resolvedFor returns what SSM held for those of the given values that are as they were.
func (s Settings) resolvedFor(given map[string]template.Value) map[string]string {
	resolved := map[string]string{}
	for _, p := range s.Parameters {
		if value, isGiven := given[p.Name]; p.Resolved != "" && (!isGiven || textOf(value).Value == p.Value) {
			resolved[p.Name] = p.Resolved
		}
	}
	return resolved
}

func (s Settings) secrets() (found secrets) {
	for _, p := range s.Parameters {
		if p.Sensitive {
			found = found.with(p.Value, p.Resolved)
		}
	}
	return found
}

// bind reads the deployment's template, and records in the deployment what that comes to.
func (e *Engine) bind(ctx context.Context, s *Stack, d *deployment, in template.Input, env template.Environment) (*template.Bound, error) {
	parsed, err := template.Parse(withoutQuery(d.File), []byte(d.Text))
	if err != nil {
		return nil, err
	}
	in.Region, in.AccountID, in.StackName, in.StackID, in.NotificationARNs = s.Region, account.ID, s.Name, s.ID, d.NotificationARNs
	in.Types = e.Registry
	bound, err := parsed.Bind(ctx, in, env)
	if err != nil {
		return nil, err
	}
	d.Description, d.Imports, d.Parameters = parsed.Description, bound.Imports, nil
	for _, p := range bound.Parameters {
		d.Parameters = append(d.Parameters, Parameter{p.Name, textOf(p.Value), p.Resolved})
	}
	return bound, nil
}

// sameAs reports whether two deployments ask the same of a stack, if not of those nested in it.
func (d *deployment) sameAs(other *deployment) bool {
	return d.Text == other.Text && slices.Equal(d.Parameters, other.Parameters) && maps.Equal(d.Tags, other.Tags) &&
		d.RoleARN == other.RoleARN && slices.Equal(d.NotificationARNs, other.NotificationARNs)
}

func noticesOf(bound *template.Bound) (notices []string) {
	for _, notice := range bound.Notices {
		notices = append(notices, notice.String())
	}
	return notices
}

// nestedIn returns the deployment that a nested stack's properties ask for, not yet bound.
func (e *Engine) nestedIn(ctx context.Context, parent *Stack, outer *deployment, child *Stack, properties template.Value, from library) (*deployment, error) {
	including := outer.File
	if !parent.Nested() && !isURL(including) {
		including = ""
	}
	url := textOf(properties.Member("TemplateURL"))
	if url.Sensitive { // the server would send it to whatever host the template names
		return nil, errors.New("TemplateURL holds a secret or a NoEcho parameter; build it from other values")
	}
	location := locate(including, url.Value)
	text, err := e.textAt(ctx, location, from)
	if _, isProblem := errors.AsType[template.Problems](err); isProblem {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", withoutQuery(url.Shown()), err)
	}
	d := newDeployment(child, location, text)
	d.Capabilities, d.RoleARN, d.NotificationARNs = outer.Capabilities, outer.RoleARN, outer.NotificationARNs
	d.Tags = map[string]string{}
	maps.Copy(d.Tags, outer.Tags)
	own, _ := properties.Member("Tags").Masked().Plain("").([]any)
	for _, tag := range own {
		if tag, ok := tag.(map[string]any); ok {
			d.Tags[fmt.Sprint(tag["Key"])] = fmt.Sprint(tag["Value"])
		}
	}
	return d, nil
}

// parametersOf returns the values that a nested stack's properties give it.
func parametersOf(properties template.Value) map[string]template.Value {
	return properties.Member("Parameters").Members()
}

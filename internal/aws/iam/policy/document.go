// Package policy reads and evaluates IAM's policies. It is pure.
//
// What is not understood never widens access: an Allow that depends on it allows
// nothing, and a Deny that depends on it denies.
package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/text"
)

// Kind is what a policy is attached to.
type Kind int

// The kinds. Only the statements of a Resource's policy name principals, and only those of a Trust policy name no resource.
const (
	Identity Kind = iota
	Resource
	Trust
)

// Document is a policy.
type Document struct {
	// Name says which policy it is, in a sentence.
	Name       string
	statements []statement
}

type statement struct {
	deny bool
	// An element that is absent, or cannot be read, is nil.
	actions, resources, principals *element
	conditions                     []condition
	// variables is false in the policy language of 2008, where ${...} is plain text.
	variables bool
	// defect is why AWS would refuse the statement. It is then not understood.
	defect error
}

// element is the values of Action, Resource or Principal, or with not those of NotAction and its like.
type element struct {
	values []string
	not    bool
}

const currentVersion, firstVersion = "2012-10-17", "2008-10-17"

// ErrNoStatement is the defect of a text that is no policy at all.
var ErrNoStatement = errors.New("must be a JSON object with a Statement")

// Parse reads a policy. Its error is why AWS would refuse that. The document can
// be evaluated even then, as one that is stored already must be.
func Parse(name string, kind Kind, source string) (*Document, error) {
	d := &Document{Name: name}
	var top struct {
		Version   string
		Statement oneOrMany[map[string]json.RawMessage]
	}
	source = text.Decode(source)
	if err := json.Unmarshal([]byte(source), &top); err != nil || top.Statement == nil {
		d.statements = []statement{{deny: true, defect: ErrNoStatement}}
		return d, whyNoPolicy(source, err)
	}
	var first error
	if top.Version != "" && top.Version != currentVersion && top.Version != firstVersion {
		first = fmt.Errorf("its Version must be %s, not %.40q", currentVersion, top.Version)
	}
	for i, members := range top.Statement {
		s := parseStatement(members, kind)
		s.variables = top.Version != "" && top.Version != firstVersion
		if s.defect != nil && first == nil {
			first = fmt.Errorf("statement %d %w", i+1, s.defect)
		}
		d.statements = append(d.statements, s)
	}
	return d, first
}

func whyNoPolicy(text string, err error) error {
	var syntax *json.SyntaxError
	switch {
	case !errors.As(err, &syntax):
		return ErrNoStatement
	case !strings.Contains(text, "{"):
		return fmt.Errorf("%w; to give the AWS CLI a file, write file://PATH", ErrNoStatement)
	}
	return fmt.Errorf("%w; correct line %d: %w", ErrNoStatement, 1+strings.Count(text[:syntax.Offset], "\n"), syntax)
}

// oneOrMany is a list, which IAM lets be written as its only item.
type oneOrMany[T any] []T

func (list *oneOrMany[T]) UnmarshalJSON(text []byte) error {
	if !bytes.HasPrefix(text, []byte("[")) && string(text) != "null" {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]T)(list))
}

var statementMembers = []string{"Sid", "Effect", "Action", "NotAction", "Resource", "NotResource", "Principal", "NotPrincipal", "Condition"}

func parseStatement(members map[string]json.RawMessage, kind Kind) (s statement) {
	note := func(defect error) {
		if s.defect == nil {
			s.defect = defect
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if !slices.Contains(statementMembers, name) {
			note(fmt.Errorf("has the member %.60q; use only %s", name, strings.Join(statementMembers, ", ")))
		}
	}
	var effect string
	if json.Unmarshal(members["Effect"], &effect) != nil || effect != "Allow" && effect != "Deny" {
		note(errors.New(`needs an Effect of "Allow" or "Deny"`))
	}
	s.deny = !strings.EqualFold(effect, "Allow")

	var err error
	s.actions, err = parseElement(members, "Action", parseActions)
	note(err)
	if kind != Trust {
		s.resources, err = parseElement(members, "Resource", parseResources)
		note(err)
	}
	if kind != Identity {
		s.principals, err = parseElement(members, "Principal", parsePrincipals)
		note(err)
	} else if members["Principal"] != nil || members["NotPrincipal"] != nil {
		note(errors.New("names a Principal, which a role's own policy cannot; remove it"))
	}
	s.conditions, err = parseConditions(members["Condition"])
	note(err)
	return s
}

// parseElement reads a member or its negation, of which there must be exactly one.
func parseElement(members map[string]json.RawMessage, name string, parse func(json.RawMessage) ([]string, error)) (*element, error) {
	text, negated := members[name], members["Not"+name]
	if (text == nil) == (negated == nil) {
		return nil, fmt.Errorf("needs either %s or Not%[1]s", name)
	}
	if negated != nil {
		name, text = "Not"+name, negated
	}
	values, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("has a bad %s: %w", name, err)
	}
	return &element{values, negated != nil}, nil
}

func parseTexts(text json.RawMessage) ([]string, error) {
	var values oneOrMany[string]
	if json.Unmarshal(text, &values) != nil || len(values) == 0 {
		return nil, errors.New("give a text, or a list of one or more")
	}
	return values, nil
}

func parseActions(text json.RawMessage) ([]string, error) {
	actions, err := parseTexts(text)
	for _, action := range actions {
		if action != "*" && strings.Count(action, ":") != 1 {
			return nil, fmt.Errorf("%.100q is not of the form SERVICE:ACTION, such as s3:GetObject", action)
		}
	}
	return actions, err
}

func parseResources(text json.RawMessage) ([]string, error) {
	resources, err := parseTexts(text)
	for _, resource := range resources {
		if resource != "*" && !strings.HasPrefix(resource, "arn:") {
			return nil, fmt.Errorf("%.200q is neither * nor an ARN, such as arn:aws:s3:::BUCKET/*", resource)
		}
	}
	return resources, err
}

// parsePrincipals returns those of every type, as an ARN, an account's id and a service's name cannot be confused.
func parsePrincipals(text json.RawMessage) (all []string, err error) {
	if string(text) == `"*"` {
		return []string{"*"}, nil
	}
	var byType map[string]oneOrMany[string]
	if json.Unmarshal(text, &byType) != nil || len(byType) == 0 {
		return nil, errors.New(`give "*", or an object such as {"AWS": "ROLE-ARN"}`)
	}
	for typ, principals := range byType {
		if !slices.Contains([]string{"AWS", "CanonicalUser", "Federated", "Service"}, typ) {
			return nil, fmt.Errorf("%.40q is no type of principal; use AWS for a role or an account", typ)
		}
		all = append(all, principals...)
	}
	return all, nil
}

package stack

import (
	"cmp"
	"context"
	"fmt"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// lookups answers what a template asks about anything but its own resources.
// It notes the dynamic references that it resolves, so each evaluation has its own.
type lookups struct {
	template.Environment
	db     *store.DB
	region string
	// trusting leaves out the checks of parameters and rules, which a change in
	// the account must not fail in an operation that carries on or rolls back.
	trusting bool
	// pinned has answers to give again.
	pinned  map[string]string
	found   map[string]string
	secrets secrets
}

const (
	alreadyChecked = true
	notYetChecked  = false
)

func (e *Engine) lookupsFor(s *Stack, trusting bool) *lookups {
	return &lookups{Environment: e.Environment(s.Region), db: e.DB, region: s.Region, trusting: trusting}
}

func (l *lookups) Import(ctx context.Context, name string) (template.Value, error) {
	export, err := store.Read(ctx, l.db, func(tx *store.Tx) (*Export, error) { return findExport(tx, l.region, name) })
	if err != nil {
		return template.Value{}, err
	}
	return export.value(), nil
}

func (l *lookups) StackOutput(ctx context.Context, region, stack, output string) (template.Value, error) {
	region = cmp.Or(region, l.region)
	s, err := store.Read(ctx, l.db, func(tx *store.Tx) (*Stack, error) { return find(tx, region, stack) })
	var names []string
	var found *Output
	if err == nil {
		for _, o := range s.Outputs {
			if names = append(names, o.Name); o.Name == output {
				found = &o
			}
		}
		if found == nil {
			err = fault.NotFound(s.atFault(), "the stack %s has no output %s%s", s.Name, output, fault.Suggest(output, names))
		}
	}
	// Nothing holds the output, so a rollback may need it after it has gone. It is then taken as sensitive.
	isSecret := found == nil || found.Sensitive
	value, err := l.resolve(fmt.Sprintf("output:%s:%s:%s", region, stack, output), isSecret, func() (template.Value, error) {
		if err != nil {
			return template.Value{}, err
		}
		return found.value(), nil
	})
	if isSecret {
		value = value.AsSensitive()
	}
	return value, err
}

func (l *lookups) SSMParameter(ctx context.Context, reference template.SSMReference) (template.Value, error) {
	return l.resolve(fmt.Sprintf("ssm:%s:%s", reference.Name, reference.Version), reference.Secure,
		func() (template.Value, error) { return l.Environment.SSMParameter(ctx, reference) })
}

func (l *lookups) SecretString(ctx context.Context, reference template.SecretReference) (template.Value, error) {
	return l.resolve(fmt.Sprintf("secretsmanager:%s:%s:%s", reference.ID, reference.VersionStage, reference.VersionID), true,
		func() (template.Value, error) { return l.Environment.SecretString(ctx, reference) })
}

func (l *lookups) resolve(key string, isSecret bool, ask func() (template.Value, error)) (template.Value, error) {
	text, isPinned := l.pinned[key]
	if !isPinned {
		value, err := ask()
		if err != nil || !value.Known() {
			return value, err
		}
		text, _ = value.Text()
	}
	if l.found == nil {
		l.found = map[string]string{}
	}
	if l.found[key] = text; isSecret {
		l.secrets = l.secrets.with(secretParts(text)...)
	}
	return template.Text(text), nil
}

func (l *lookups) CheckParameter(ctx context.Context, awsType, value string) error {
	if l.trusting {
		return nil
	}
	return l.Environment.CheckParameter(ctx, awsType, value)
}

func (l *lookups) Describe(ctx context.Context, awsType, id, attribute string) (template.Value, error) {
	if l.trusting {
		return template.Unknown(), nil
	}
	return l.Environment.Describe(ctx, awsType, id, attribute)
}

func (l *lookups) All(ctx context.Context, awsType string) (template.Value, error) {
	if l.trusting {
		return template.Unknown(), nil
	}
	return l.Environment.All(ctx, awsType)
}

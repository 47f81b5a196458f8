package template

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
)

// evaluation is the state of evaluating one resource, output, condition or rule.
type evaluation struct {
	*Bound
	*report
	ctx context.Context //nolint:containedctx // it lasts for one call
	env Environment
	// subject is what is being evaluated.
	subject *node
	// left is how many more bytes it may make.
	left int

	// binder is nil after Bind. During it, resources and dynamic references are unknown, and uses gathers the references.
	binder *binder
	uses   []dependency
	// undecided is set in a branch that may or may not be taken, where a value that does not fit is no problem yet.
	undecided bool
	// guesses has the branches to take at undecided Fn::Ifs, outermost first. guessed says that there was such a Fn::If.
	guesses []bool
	guessed bool
	// lookUps counts the dynamic references.
	lookUps int
	// keepsSecretsUnresolved is set for outputs and metadata, which anyone may read.
	keepsSecretsUnresolved bool
}

func (b *Bound) evaluate(ctx context.Context, env Environment, subject *node) *evaluation {
	return &evaluation{Bound: b, report: &report{file: b.Template.File}, ctx: ctx, env: env, subject: subject, left: maxResourceBytes}
}

// valueBytes is what a value costs besides its text.
const valueBytes = 16

func sizeOf(data any) int {
	size := valueBytes
	switch data := data.(type) {
	case []any:
		for _, item := range data {
			size += sizeOf(item)
		}
	case map[string]any:
		for name, member := range data {
			size += len(name) + sizeOf(member)
		}
	default:
		text, _ := scalarText(data)
		size += len(text)
	}
	return size
}

// spend reports whether the evaluation may make so many more bytes.
func (e *evaluation) spend(bytes int) bool {
	if e.left < 0 || e.binder != nil && e.binder.left < 0 {
		return false
	}
	if e.left -= bytes; e.left < 0 {
		e.problem(e.subject, "evaluating it makes more than the limit of %d MiB; see what Fn::Sub and Fn::Join repeat", maxResourceBytes>>20)
	} else if e.binder != nil {
		if e.binder.left -= bytes; e.binder.left < 0 {
			e.problem(e.subject, "evaluating the template this far makes more than the limit of %d MiB; split it into nested stacks", maxBindBytes>>20)
			return false
		}
	}
	return e.left >= 0
}

// paid returns data that was made elsewhere, once its size has been counted.
func (e *evaluation) paid(data any) any {
	if !e.spend(0) || !e.spend(sizeOf(data)) {
		return unknown{}
	}
	return data
}

// fail reports a value that does not fit.
func (e *evaluation) fail(at *node, format string, args ...any) any {
	if !e.undecided {
		e.problem(at, format, args...)
	}
	return unknown{}
}

// mistake is an Environment's error that is a problem even in a branch that may not be taken.
type mistake struct{ error }

// answer takes what the Environment said.
func (e *evaluation) answer(at *node, value Value, err error) any {
	if _, certain := errors.AsType[mistake](err); certain {
		e.problem(at, "%s", e.Redact(err.Error()))
	}
	if err != nil {
		return e.fail(at, "%s", e.Redact(err.Error()))
	}
	eachSecret(value.data, e.secrets.add)
	return e.paid(value.data)
}

func (e *evaluation) all(expressions []expression) []any {
	e.spend(valueBytes)
	values := make([]any, len(expressions))
	for i, x := range expressions {
		values[i] = x(e)
	}
	return values
}

// explore evaluates a branch that may or may not be taken, to learn what it refers to.
func (e *evaluation) explore(x expression) any {
	was := e.undecided
	e.undecided = true
	x(e)
	e.undecided = was
	return unknown{}
}

// derived returns a result, as sensitive if what it was made from is.
func (e *evaluation) derived(result any, from ...any) any {
	if holds[secret](from) {
		result = Value{result}.AsSensitive().data
		eachSecret(result, e.secrets.addDerived)
	}
	return result
}

// composed is derived for a text that has its sources in it unchanged, where Redact finds them anyway.
func composed(text string, sensitive bool) any {
	if sensitive {
		return secret(text)
	}
	return text
}

// finish drops each AWS::NoValue and resolves the dynamic references. The value is that of at, or of a path below it.
func (e *evaluation) finish(data any, at *node, path schema.Path) any {
	switch data := data.(type) {
	case []any:
		items := make([]any, 0, len(data))
		for _, item := range data {
			if item != nil {
				items = append(items, e.finish(item, at, append(path, strconv.Itoa(len(items)))))
			}
		}
		return items
	case map[string]any:
		members := make(map[string]any, len(data))
		for name, member := range data {
			if member != nil {
				members[name] = e.finish(member, at, append(path, name))
			}
		}
		return members
	}
	if text, _ := scalarText(data); strings.Contains(text, dynamicOpening) {
		if !e.mayLookUp(strings.Count(text, dynamicOpening)) {
			return unknown{}
		}
		return e.resolveDynamic(text, holds[secret](data), e.locate(at, path))
	}
	return data
}

// Properties evaluates a resource's properties, to an object. The cost is in proportion to that resource.
func (b *Bound) Properties(ctx context.Context, r *Resource, env Environment) (Value, error) {
	e := b.evaluate(ctx, env, r.at)
	e.undecided = r.Uncertain
	return Value{e.properties(r)}, e.err()
}

func (e *evaluation) properties(r *Resource) any {
	at := r.at.get("Properties")
	switch properties := e.finish(r.properties(e), at, nil).(type) {
	case nil:
		return map[string]any{}
	case map[string]any, unknown:
		return properties
	default:
		return e.fail(at, "must be a map of names to values, not %s; check the indentation", describe(properties))
	}
}

// Metadata evaluates a resource's Metadata, to null if it has none.
func (b *Bound) Metadata(ctx context.Context, r *Resource, env Environment) (Value, error) {
	e := b.evaluate(ctx, env, r.at)
	e.undecided = r.Uncertain
	return Value{e.metadata(r)}, e.err()
}

func (e *evaluation) metadata(r *Resource) any {
	e.keepsSecretsUnresolved = true
	return e.finish(r.metadata(e), r.at.get("Metadata"), nil)
}

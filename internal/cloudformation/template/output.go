package template

import "context"

// Output is one of a stack's outputs.
type Output struct {
	Name, Description string
	// Value is a scalar, or unknown.
	Value Value
	// ExportName is "" if it is not exported, or if the name is not yet known.
	ExportName string
}

// output is an entry of Outputs whose condition is not false.
type output struct {
	at                             *node
	uncertain                      bool
	value, description, exportName expression
}

func (b *binder) bindOutputs(section *node) {
	c := compiler{binder: b}
	for _, at := range b.entries(section, maxOutputs) {
		b.checkName(at)
		if !b.fields(at, "Value", "Description", "Export", "Condition") {
			continue
		}
		b.fields(at.get("Export"), "Name")
		condition := b.conditionOf(at)
		o := &output{at, condition == unknown{}, c.compile(at.get("Value")), c.compile(at.get("Description")), c.compile(at.get("Export").get("Name"))}
		if condition != false {
			b.outputs = append(b.outputs, o)
		}
	}
	b.evaluateOutputs(b.evaluation)
}

// Outputs evaluates the outputs whose condition is not false.
func (b *Bound) Outputs(ctx context.Context, env Environment) ([]Output, error) {
	found := &report{file: b.Template.File}
	outputs := b.evaluateOutputs(func(subject *node) *evaluation {
		e := b.evaluate(ctx, env, subject)
		e.report = found
		return e
	})
	return outputs, found.err()
}

func (b *Bound) evaluateOutputs(begin func(subject *node) *evaluation) (outputs []Output) {
	exporters := map[string]string{}
	for _, o := range b.outputs {
		e := begin(o.at)
		e.undecided, e.keepsSecretsUnresolved = o.uncertain, true
		value := e.outputScalar(o.value, o.at.get("Value"))
		description := e.outputScalar(o.description, o.at.get("Description"))
		exportAt := o.at.get("Export").get("Name")
		export := e.outputScalar(o.exportName, exportAt)
		if value.data == nil {
			continue
		}
		if value.Sensitive() {
			e.notice(o.at, "comes from a NoEcho parameter; on AWS anyone who can describe the stack can read it")
		}
		out := Output{Name: o.at.key, Value: value}
		out.Description, _ = description.Masked().Text()
		switch name, known := export.Text(); {
		case !known:
		case name == "" || export.Sensitive():
			e.fail(exportAt, "an export's name is shown, so it cannot be empty or come from a NoEcho parameter")
		case exporters[name] != "":
			e.fail(exportAt, "the output %s exports the name %.255q too; rename one", exporters[name], name)
		default:
			if out.ExportName = name; !o.uncertain {
				exporters[name] = out.Name
			}
		}
		outputs = append(outputs, out)
	}
	return outputs
}

func (e *evaluation) outputScalar(x expression, at *node) Value {
	data := e.finish(x(e), at, nil)
	if isCollection(data) {
		data = e.fail(at, "must be text, not %s; make one text of a list with Fn::Join", describe(data))
	}
	return Value{data}
}

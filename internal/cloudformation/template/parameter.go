package template

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Parameter is a parameter's declaration.
type Parameter struct {
	Name, Type, Description string
	// Default is nil if there is none.
	Default       *string
	NoEcho        bool
	AllowedValues []string

	at *node
	parameterType
	// allowed has AllowedValues in their canonical form.
	allowed map[string]bool
	// A limit that is not given is infinite.
	minLength, maxLength, minValue, maxValue float64
	pattern                                  *pattern
	constraintDescription                    string
}

// parameterType is a type's name taken apart. It is zero for a name that is wrong.
type parameterType struct {
	// item is String, Number or an AWS-specific type.
	item   string
	isList bool
	// fromSSM says that what is given is the name of an SSM parameter, which holds the value.
	fromSSM bool
}

const (
	ssmNameType = "AWS::SSM::Parameter::Name"
	vpcType     = "AWS::EC2::VPC::Id"
	subnetType  = "AWS::EC2::Subnet::Id"
	groupType   = "AWS::EC2::SecurityGroup::Id"
)

var itemTypes = []string{
	"String", "Number", vpcType, subnetType, groupType, "AWS::EC2::AvailabilityZone::Name", "AWS::EC2::Image::Id", "AWS::EC2::Instance::Id",
	"AWS::EC2::KeyPair::KeyName", "AWS::EC2::SecurityGroup::GroupName", "AWS::EC2::Volume::Id", "AWS::Route53::HostedZone::Id", ssmNameType,
}

func readParameterType(r *report, at *node) parameterType {
	if !r.is(at, scalar) {
		return parameterType{}
	}
	name := at.text
	unwrap := func(prefix string) bool {
		wrapped := strings.HasPrefix(name, prefix+"<") && strings.HasSuffix(name, ">")
		if wrapped {
			name = name[len(prefix)+1 : len(name)-1]
		}
		return wrapped
	}
	t := parameterType{fromSSM: unwrap("AWS::SSM::Parameter::Value")}
	if name == "CommaDelimitedList" {
		name = "List<String>"
	}
	if t.isList = unwrap("List"); !slices.Contains(itemTypes, name) {
		r.problem(at, "%.100q is not a type of parameter%s", name, r.choices(name, slices.Values(append([]string{"CommaDelimitedList"}, itemTypes...)),
			"use String, Number, CommaDelimitedList or an AWS-specific type such as "+subnetType))
		return parameterType{}
	}
	t.item = name
	return t
}

func readParameter(r *report, at *node) Parameter {
	r.checkName(at)
	r.fields(at, "Type", "Default", "Description", "NoEcho", "AllowedValues", "AllowedPattern",
		"MinLength", "MaxLength", "MinValue", "MaxValue", "ConstraintDescription")
	p := Parameter{
		Name: at.key, Type: r.text(at.get("Type")), Description: r.text(at.get("Description")), at: at,
		parameterType: readParameterType(r, at.get("Type")), constraintDescription: r.text(at.get("ConstraintDescription")),
		pattern: readPattern(r, at.get("AllowedPattern")), allowed: map[string]bool{},
	}
	if noEcho := at.get("NoEcho"); noEcho != nil {
		text := strings.ToLower(r.text(noEcho))
		if p.NoEcho = text != "false"; p.NoEcho && text != "true" && noEcho.kind == scalar {
			r.problem(noEcho, "must be true or false, not %s", noEcho.describe())
		}
	}
	if value := at.get("Default"); value != nil && value.kind == list {
		r.problem(value, "must be plain text, not a list; write the items with commas between them")
	} else if r.is(value, scalar) {
		p.Default = &value.text
	}
	if allowed := at.get("AllowedValues"); r.is(allowed, list) {
		for _, value := range allowed.children {
			p.AllowedValues = append(p.AllowedValues, r.text(value))
			p.allowed[p.canonical(value.text)] = true
		}
	}
	p.minLength, p.maxLength = readLimit(r, at.get("MinLength"), -1), readLimit(r, at.get("MaxLength"), 1)
	p.minValue, p.maxValue = readLimit(r, at.get("MinValue"), -1), readLimit(r, at.get("MaxValue"), 1)
	for _, name := range []string{"MinValue", "MaxValue"} {
		if limit := at.get(name); limit != nil && p.item != "Number" && p.item != "" {
			r.notice(limit, "has no effect, since the parameter's Type is not Number")
		}
	}
	return p
}

func readLimit(r *report, at *node, sign int) float64 {
	if r.is(at, scalar) {
		if limit, ok := parseNumber(at.text); ok {
			return limit
		}
		r.problem(at, "must be a number, not %s", at.describe())
	}
	return math.Inf(sign)
}

// parseNumber takes decimal numbers only: not Inf, NaN or 0x10.
func parseNumber(text string) (float64, bool) {
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil && strings.Trim(text, "0123456789+-.eE") == ""
}

// canonical is the same for each way to write one value of the parameter's type.
func (p *Parameter) canonical(item string) string {
	if number, ok := parseNumber(item); ok && p.item == "Number" {
		return strconv.FormatFloat(number, 'g', -1, 64)
	}
	return item
}

// split returns the items of a list's value, or the one value of any other type.
func (p *Parameter) split(text string) []string {
	if !p.isList {
		return []string{text}
	}
	items := strings.Split(text, ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return items
}

// violation says which constraint an item breaks, or is "".
func (p *Parameter) violation(item string, clock *patternClock) string {
	number, isNumber := parseNumber(item)
	length := float64(utf8.RuneCountInString(item))
	switch {
	case p.item == "Number" && !isNumber:
		return "must be a number"
	case p.item == "Number" && number < p.minValue:
		return fmt.Sprintf("must be at least %s", p.at.get("MinValue").text)
	case p.item == "Number" && number > p.maxValue:
		return fmt.Sprintf("must be at most %s", p.at.get("MaxValue").text)
	case length < p.minLength:
		return fmt.Sprintf("must have at least %v characters", p.minLength)
	case length > p.maxLength:
		return fmt.Sprintf("must have at most %v characters", p.maxLength)
	case len(p.allowed) > 0 && !p.allowed[p.canonical(item)]:
		return fmt.Sprintf("must be one of %.600s", fmt.Sprintf("%q", p.AllowedValues))
	}
	return p.pattern.violation(item, clock)
}

// BoundParameter is a parameter and its value.
type BoundParameter struct {
	Parameter
	// Value is the text that was given, or the default. It is sensitive if the parameter is NoEcho.
	Value Value
	// Resolved is what SSM holds under that name, for a parameter of an SSM type.
	Resolved string
}

func (b *binder) bindParameters() {
	clock := &patternClock{left: maxPatternTime}
	for _, p := range b.Template.Parameters {
		bound := BoundParameter{Parameter: p, Value: b.givenValue(&p)}
		b.parameters[p.Name] = b.resolveParameter(&bound, clock)
		b.Parameters = append(b.Parameters, bound)
	}
	at := cmp.Or(b.Template.root.get("Parameters"), &node{})
	for _, name := range sortedKeys(b.input.Parameters) {
		if at.get(name) == nil {
			b.problem(at, "a value is given for %.255q, which the template does not declare%s", name, b.choices(name, keys(b.parameters), "leave it out"))
		}
	}
}

// givenValue returns a string, a secret or unknown.
func (b *binder) givenValue(p *Parameter) Value {
	given := b.input.Parameters[p.Name]
	if given.data == nil && p.Default != nil && !b.input.IgnoreDefaults {
		given = Text(*p.Default)
	}
	text, isText := given.Text()
	switch {
	case given.data == nil:
		if !b.input.AllowMissing && p.at.get("Default") == nil {
			b.problem(p.at, "has no value and no Default; give it a value, as with -p %s=VALUE", p.at.key)
		}
	case given.data == unknown{}:
	case !isText:
		b.problem(p.at, "its value must be text, not %s; make one text of a list with Fn::Join and commas", describe(given.data))
	case len(text) > maxParameterBytes:
		b.problem(p.at, "its value has %d bytes, and the limit is %d; shorten it", len(text), maxParameterBytes)
	case p.NoEcho || given.Sensitive():
		b.secrets.add(text)
		return Secret(text)
	default:
		return Text(text)
	}
	return Unknown()
}

// resolveParameter checks a parameter's value, and returns what Ref gives for it.
func (b *binder) resolveParameter(p *BoundParameter, clock *patternClock) any {
	text, known := p.Value.Text()
	if !known || p.item == "" {
		return unknown{}
	}
	wrap := func(item string) any {
		if p.Value.Sensitive() {
			b.secrets.add(item)
			return secret(item)
		}
		return item
	}
	// As on AWS, the constraints of an SSM type are on the name.
	constrained := p.split(text)
	if p.fromSSM {
		constrained = []string{text}
	}
	for _, item := range constrained {
		if violation := p.violation(item, clock); violation != "" {
			b.problem(p.at, "the value %s %s", describe(wrap(item)), strings.TrimSuffix(violation+": "+strings.TrimSpace(p.constraintDescription), ": "))
			return unknown{}
		}
	}
	if p.fromSSM {
		if text, known = b.readSSM(p, text); !known {
			return unknown{}
		}
		p.Resolved = text
	}
	var items []any
	for _, item := range p.split(text) {
		items = append(items, wrap(item))
		if strings.HasPrefix(p.item, "AWS::") && !strings.Contains(item, dynamicOpening) {
			if err := b.env.CheckParameter(b.ctx, p.item, item); err != nil {
				b.problem(p.at, "%s", b.Redact(err.Error()))
			}
		}
	}
	if p.isList {
		return items
	}
	return items[0]
}

func (b *binder) readSSM(p *BoundParameter, name string) (text string, known bool) {
	if text, known = b.input.Resolved[p.Name]; known {
		return text, true
	}
	reference, _ := parseSSMReference(name)
	value, err := b.env.SSMParameter(b.ctx, reference)
	if err != nil {
		b.problem(p.at, "%s", b.Redact(err.Error()))
		return "", false
	}
	return value.Text()
}

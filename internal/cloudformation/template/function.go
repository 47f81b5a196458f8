package template

import (
	"encoding/base64"
	"encoding/json"
	"math/big"
	"net/netip"
	"strconv"
	"strings"
	"sync"
)

// function is an intrinsic function. It has one of compile and apply.
type function struct {
	// takes shows its arguments, for a message.
	takes string
	// least and most are 0 if its argument is not a list of arguments.
	least, most          int
	rulesOnly, extension bool

	compile func(c compiler, call *node) expression
	apply   func(invocation) any
}

var functionTable struct {
	once  sync.Once
	table map[string]function
}

// functions is not a sync.OnceValue, because functions that compile their arguments refer back to it.
func functions() map[string]function {
	functionTable.once.Do(func() {
		functionTable.table = map[string]function{
			"Ref":                {takes: "the name of a parameter or resource", compile: compileRef},
			"Fn::GetAtt":         {takes: "RESOURCE.ATTRIBUTE, or [RESOURCE, ATTRIBUTE]", compile: compileGetAtt},
			"Fn::Sub":            {takes: "a text, or [TEXT, {NAME: VALUE}]", compile: compileSub},
			"Fn::If":             {takes: "[CONDITION, VALUE IF TRUE, VALUE IF FALSE]", least: 3, most: 3, compile: compileIf},
			"Fn::FindInMap":      {takes: "[MAPPING, KEY, SECOND KEY], and may have {DefaultValue: VALUE} after them", least: 3, most: 4, compile: compileFindInMap},
			"Fn::ImportValue":    {takes: "the name of an export", compile: compileImportValue},
			"Fn::GetStackOutput": {takes: "a map with StackName, OutputName and, if it is elsewhere, Region", compile: compileGetStackOutput},
			"Fn::Base64":         {takes: "a text", apply: applyBase64},
			"Fn::GetAZs":         {takes: `a region, or "" for the stack's`, apply: applyGetAZs},
			"Fn::Cidr":           {takes: "[BLOCK, COUNT, HOST BITS]", least: 3, most: 3, apply: applyCidr},
			"Fn::Join":           {takes: "[DELIMITER, LIST]", least: 2, most: 2, apply: applyJoin},
			"Fn::Select":         {takes: "[INDEX, LIST]", least: 2, most: 2, apply: applySelect},
			"Fn::Split":          {takes: "[DELIMITER, TEXT]", least: 2, most: 2, apply: applySplit},
			"Fn::Length":         {takes: "a list", extension: true, apply: applyLength},
			"Fn::ToJsonString":   {takes: "a map or a list", extension: true, apply: applyToJSONString},

			"Fn::Equals": {takes: "a list of two values", least: 2, most: 2, apply: applyEquals},
			"Fn::Not":    {takes: "a list of one condition", least: 1, most: 1, apply: applyNot},
			"Fn::And":    {takes: "a list of 2 to 10 conditions", least: 2, most: 10, apply: applyAnd},
			"Fn::Or":     {takes: "a list of 2 to 10 conditions", least: 2, most: 10, apply: applyOr},

			"Fn::Contains":         {takes: "[LIST, TEXT]", least: 2, most: 2, rulesOnly: true, apply: applyContains},
			"Fn::EachMemberEquals": {takes: "[LIST, TEXT]", least: 2, most: 2, rulesOnly: true, apply: applyEachMemberEquals},
			"Fn::EachMemberIn":     {takes: "[LIST, LIST OF ALLOWED VALUES]", least: 2, most: 2, rulesOnly: true, apply: applyEachMemberIn},
			"Fn::RefAll":           {takes: "the type of a VPC, subnet or security group", rulesOnly: true, compile: compileRefAll},
			"Fn::ValueOf":          {takes: "[PARAMETER, ATTRIBUTE]", least: 2, most: 2, rulesOnly: true, compile: compileValueOf},
			"Fn::ValueOfAll":       {takes: "[TYPE, ATTRIBUTE]", least: 2, most: 2, rulesOnly: true, compile: compileValueOfAll},
		}
	})
	return functionTable.table
}

func functionNames() []string {
	return append(sortedKeys(functions()), "Condition", transformFunction)
}

// invocation is a function with its arguments evaluated. Its getters fail for
// an argument that is unknown, and report one that has the wrong form.
type invocation struct {
	*evaluation
	call      *node
	arguments []any
}

func (in invocation) wrong(got any, want string) {
	if got != (unknown{}) {
		in.fail(in.call, "%s needs %s where it has %s; it takes %s", in.call.key, want, describe(got), functions()[in.call.key].takes)
	}
}

func (in invocation) textAt(i int) (string, bool) {
	text, ok := scalarText(in.arguments[i])
	if !ok {
		in.wrong(in.arguments[i], "text")
	}
	return text, ok
}

func (in invocation) listAt(i int) ([]any, bool) {
	items, ok := in.arguments[i].([]any)
	if !ok {
		in.wrong(in.arguments[i], "a list")
	}
	return items, ok
}

func (in invocation) numberAt(i, least, most int) (int, bool) {
	text, _ := scalarText(in.arguments[i])
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		in.wrong(in.arguments[i], "a whole number from "+strconv.Itoa(least)+" to "+strconv.Itoa(most))
		return 0, false
	}
	return n, true
}

// join takes scalars, and passes over AWS::NoValue.
func (e *evaluation) join(parts []any, delimiter string) any {
	texts := make([]string, 0, len(parts))
	for _, part := range parts {
		text, ok := scalarText(part)
		if !e.spend(len(text)+len(delimiter)+1) || !ok && part != nil {
			return unknown{}
		} else if ok {
			texts = append(texts, text)
		}
	}
	return composed(strings.Join(texts, delimiter), holds[secret](parts))
}

func applyJoin(in invocation) any {
	delimiter, known := in.textAt(0)
	items, listed := in.listAt(1)
	for _, item := range items {
		if isCollection(item) {
			return in.fail(in.call, "Fn::Join joins texts, but an item is %s; give it the list itself, with no [ ] around it", describe(item))
		}
	}
	if !known || !listed {
		return unknown{}
	}
	return in.derived(in.join(items, delimiter), in.arguments[0])
}

func applySplit(in invocation) any {
	delimiter, known := in.textAt(0)
	if known && delimiter == "" {
		return in.fail(in.call, "Fn::Split's delimiter is empty; give it one, such as a comma")
	}
	text, ok := in.textAt(1)
	if !ok || !known || !in.spend(len(text)+valueBytes*strings.Count(text, delimiter)) {
		return unknown{}
	}
	var items []any
	sensitive := holds[secret](in.arguments)
	for item := range strings.SplitSeq(text, delimiter) {
		items = append(items, composed(item, sensitive))
		if sensitive {
			in.secrets.add(item)
		}
	}
	return items
}

func applySelect(in invocation) any {
	items, listed := in.listAt(1)
	index, known := in.numberAt(0, 0, maxNodes)
	switch {
	case !listed || !known:
		return unknown{}
	case index >= len(items):
		return in.fail(in.call, "Fn::Select's index is %s, but the list has %d items; count from 0", describe(in.arguments[0]), len(items))
	}
	return in.derived(items[index], in.arguments[0])
}

func applyLength(in invocation) any {
	items, ok := in.listAt(0)
	if !ok {
		return unknown{}
	}
	length := 0
	for _, item := range items {
		if item != nil {
			length++
		}
	}
	return json.Number(strconv.Itoa(length))
}

func applyBase64(in invocation) any {
	in.arguments[0] = in.finish(in.arguments[0], in.call, nil) // a dynamic reference could not be found afterwards
	text, ok := in.textAt(0)
	if !ok || !in.spend(base64.StdEncoding.EncodedLen(len(text))) {
		return unknown{}
	}
	return in.derived(base64.StdEncoding.EncodeToString([]byte(text)), in.arguments[0])
}

func applyToJSONString(in invocation) any {
	if !isCollection(in.arguments[0]) {
		in.wrong(in.arguments[0], "a map or a list")
		return unknown{}
	}
	value := Value{in.finish(in.arguments[0], in.call, nil)}
	if !value.Known() || !in.spend(0) {
		return unknown{}
	}
	return in.paid(composed(encodeJSON(value.Plain(nil)), value.Sensitive()))
}

func applyGetAZs(in invocation) any {
	region, ok := in.textAt(0)
	if ok && region == "" {
		region, ok = in.pseudo["AWS::Region"].(string)
	}
	if !ok {
		return unknown{}
	}
	zones, err := in.env.Zones(in.ctx, region)
	return in.derived(in.answer(in.call, zones, err), in.arguments[0])
}

func applyCidr(in invocation) any {
	const mostBlocks, mostBits = 256, 128
	text, known := in.textAt(0)
	block, err := netip.ParsePrefix(text)
	if known && err != nil {
		in.wrong(in.arguments[0], "an address block such as 10.0.0.0/16")
	}
	count, counted := in.numberAt(1, 1, mostBlocks)
	hostBits, sized := in.numberAt(2, 1, mostBits)
	if err != nil || !counted || !sized {
		return unknown{}
	}
	bits := block.Addr().BitLen() - hostBits
	if spare := bits - block.Bits(); spare < 0 || count > 1<<min(spare, 8) {
		return in.fail(in.call, "%s has no room for %s blocks of %s host bits; ask for fewer or smaller ones",
			describe(in.arguments[0]), Value{in.arguments[1]}, Value{in.arguments[2]})
	}
	raw := block.Masked().Addr().AsSlice()
	next, step := new(big.Int).SetBytes(raw), new(big.Int).Lsh(big.NewInt(1), uint(hostBits))
	blocks := make([]any, count)
	for i := range blocks {
		address, _ := netip.AddrFromSlice(next.FillBytes(raw))
		blocks[i] = netip.PrefixFrom(address, bits).String()
		next.Add(next, step)
	}
	return in.derived(in.paid(blocks), in.arguments...)
}

func compileImportValue(c compiler, call *node) expression {
	if c.inConditions || c.inRules {
		c.problem(call, "Fn::ImportValue does not work in Conditions or Rules; pass the value as a parameter")
		return unknowable
	}
	argument := c.before("the name of an import").compile(call)
	return func(e *evaluation) any {
		in := invocation{e, call, []any{argument(e)}}
		name, ok := in.textAt(0)
		if !ok {
			return unknown{}
		}
		if e.binder != nil {
			e.binder.imports[name] = true
		}
		value, err := e.env.Import(e.ctx, name)
		return e.answer(call, value, err)
	}
}

func compileGetStackOutput(c compiler, call *node) expression {
	if c.early != "" {
		c.problem(call, "%s cannot use Fn::GetStackOutput; pass the value as a parameter", c.early)
		return unknowable
	}
	if !c.fields(call, "StackName", "OutputName", "Region", "RoleArn") || call.get("StackName") == nil {
		return unknowable
	} else if call.get("OutputName") == nil {
		return c.misuse(call)
	}
	if role := call.get("RoleArn"); role != nil {
		c.notice(role, "RoleArn has no effect here: every stack is in the one account")
		c.compile(role)
	}
	arguments := c.compileAll([]*node{call.get("Region"), call.get("StackName"), call.get("OutputName")})
	return func(e *evaluation) any {
		in := invocation{e, call, e.all(arguments)}
		if in.arguments[0] == nil {
			in.arguments[0] = ""
		}
		region, placed := in.textAt(0)
		stack, named := in.textAt(1)
		output, chosen := in.textAt(2)
		if !placed || !named || !chosen {
			return unknown{}
		}
		value, err := e.env.StackOutput(e.ctx, region, stack, output)
		return e.answer(call, value, err)
	}
}

func compileFindInMap(c compiler, call *node) expression {
	var fallback expression
	if len(call.children) == 4 {
		if !c.fields(call.children[3], "DefaultValue") {
			return unknowable
		}
		fallback = c.compile(call.children[3].get("DefaultValue"))
	}
	if name := call.children[0]; name.kind == scalar && c.Template.mappings[name.text] == nil {
		c.problem(name, "there is no mapping %.255q%s", name.text, c.choices(name.text, keys(c.Template.mappings), "declare it in Mappings"))
		return unknowable
	}
	arguments := c.compileAll(call.children[:3])
	return func(e *evaluation) any {
		in := invocation{e, call, e.all(arguments)}
		var found any = e.Template.mappings
		for i, where := range []string{"Mappings", "the mapping", "the mapping's entry"} {
			key, ok := in.textAt(i)
			level, sound := found.(map[string]any)
			switch {
			case (!ok || !sound) && fallback != nil:
				return e.explore(fallback)
			case !ok || !sound:
				return unknown{}
			}
			if found = level[key]; found == nil && fallback != nil && i > 0 {
				return e.derived(fallback(e), in.arguments...)
			} else if found == nil {
				return in.missingKey(where, in.arguments[i], level)
			}
		}
		return e.derived(e.paid(found), in.arguments...)
	}
}

func (in invocation) missingKey(where string, key any, level map[string]any) any {
	if in.undecided {
		return unknown{}
	}
	return in.fail(in.call, "%s has no key %s%s", where, describe(key), in.choices(Value{key}.String(), keys(level), ""))
}

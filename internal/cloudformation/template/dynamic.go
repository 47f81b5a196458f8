package template

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const dynamicOpening, dynamicClosing = "{{resolve:", "}}"

func (e *evaluation) mayLookUp(references int) bool {
	if e.lookUps += references; e.lookUps > maxDynamicReferences {
		e.problem(e.subject, "has more than the limit of %d dynamic references; use fewer", maxDynamicReferences)
	}
	return e.lookUps <= maxDynamicReferences
}

// resolveDynamic replaces each dynamic reference in a text. What they give is not searched again.
func (e *evaluation) resolveDynamic(text string, sensitive bool, at *node) any {
	var parts []any
	for {
		before, rest, opened := strings.Cut(text, dynamicOpening)
		reference, after, closed := strings.Cut(rest, dynamicClosing)
		if !opened || !closed {
			if opened {
				return e.fail(at, "a dynamic reference is not closed; end it with %s", dynamicClosing)
			}
			return e.join(append(parts, composed(text, sensitive)), "")
		}
		value, err := e.lookUp(reference, at)
		if _, isText := value.Text(); err == nil && !isText && value.Known() {
			err = fmt.Errorf("a dynamic reference gave %s, not text", describe(value.data))
		}
		part := e.answer(at, value, err)
		if err != nil || !e.spend(0) {
			return unknown{}
		}
		parts, text = append(parts, before, part), after
	}
}

func (e *evaluation) lookUp(reference string, at *node) (Value, error) {
	service, rest, _ := strings.Cut(reference, ":")
	if services := []string{"secretsmanager", "ssm", "ssm-secure"}; !slices.Contains(services, service) {
		return Value{}, fmt.Errorf("a dynamic reference cannot use the service %.40q%s", service, e.choices(service, slices.Values(services), ""))
	}
	if service != "ssm" && e.keepsSecretsUnresolved {
		e.notice(at, "a secure dynamic reference is resolved only in a resource's properties, so this one stays as it is written")
		return Text(dynamicOpening + reference + dynamicClosing), nil
	}
	if service == "secretsmanager" {
		return e.lookUpSecret(rest)
	}
	parameter, ok := parseSSMReference(rest)
	if parameter.Secure = service == "ssm-secure"; parameter.Secure {
		e.notice(at, "ssm-secure works here, but AWS allows it in only a few properties of other types; use secretsmanager")
	}
	switch {
	case !ok:
		return Value{}, fmt.Errorf("%.200q is not an SSM parameter's name; write {{resolve:%s:NAME}} or {{resolve:%[2]s:NAME:VERSION}}, with Fn::Sub for a variable", rest, service)
	case e.binder != nil:
		return Unknown(), nil // the stack itself may make the parameter
	}
	value, err := e.env.SSMParameter(e.ctx, parameter)
	if parameter.Secure {
		value = value.AsSensitive()
	}
	return value, err
}

// These are how many parts, between colons, the ARNs of a parameter and of a secret have.
const parameterARNParts, secretARNParts = 6, 7

// cutID splits at the colons, but keeps an ARN at the start whole.
func cutID(text string, arnParts int) (id string, rest []string) {
	parts, length := strings.Split(text, ":"), 1
	if parts[0] == "arn" {
		length = min(arnParts, len(parts))
	}
	return strings.Join(parts[:length], ":"), parts[length:]
}

func parseSSMReference(text string) (reference SSMReference, ok bool) {
	name, rest := cutID(text, parameterARNParts)
	reference = SSMReference{Name: name, Version: strings.Join(rest, ":")}
	return reference, name != "" && len(rest) <= 1 && !strings.ContainsAny(text, "${ \n")
}

// lookUpSecret reads ID[:SecretString[:KEY[:STAGE[:VERSION]]]].
func (e *evaluation) lookUpSecret(text string) (Value, error) {
	id, rest := cutID(text, secretARNParts)
	var optional [4]string
	copy(optional[:], rest)
	kind, key, reference := optional[0], optional[1], SecretReference{id, optional[2], optional[3]}
	switch {
	case id == "" || len(rest) > len(optional) || kind != "" && kind != "SecretString" || strings.ContainsAny(id, "${ \n"):
		return Value{}, fmt.Errorf("%.200q does not name a secret; write {{resolve:secretsmanager:ID}} or {{resolve:secretsmanager:ID:SecretString:KEY}}, with Fn::Sub for a variable", text)
	case reference.VersionStage != "" && reference.VersionID != "":
		return Value{}, errors.New("a dynamic reference names both a secret's stage and its version; remove one")
	case e.binder != nil:
		return Unknown(), nil // the stack itself may make the secret
	}
	value, err := e.env.SecretString(e.ctx, reference)
	whole, known := value.Text()
	if err != nil || !known || key == "" {
		return value.AsSensitive(), err
	}
	decoded, err := decodeJSON([]byte(whole))
	members, isObject := decoded.(map[string]any)
	if err != nil || !isObject {
		return Value{}, fmt.Errorf("the secret %.200s is not a JSON object, so it has no key %.100q; leave the key out", id, key)
	}
	member, ok := scalarText(members[key])
	if !ok {
		return Value{}, fmt.Errorf("the secret %.200s has no text under the key %.100q%s", id, key, e.choices(key, keys(members), "add it to the secret"))
	}
	return Secret(member), nil
}

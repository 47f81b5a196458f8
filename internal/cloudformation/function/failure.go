package function

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

const (
	// exitRaised is RAISED in muster_runtime.py.
	exitRaised = 70
	exitKilled = 128 + 9

	// maxOutputBytes is how much of the end of the output a failure shows.
	maxOutputBytes = 2000
	mask           = "****"
)

// failure says why an invocation that has ended did not succeed.
func (in *invocation) failure() error {
	secrets := in.Secrets
	if in.answer.NoEcho {
		secrets = appendTexts(secrets[:len(secrets):len(secrets)], in.answer.Data)
	}
	output := tail(in.exit.Output, secrets)
	message := "the function " + in.Function.Name + " " + printable(hide(in.cause(output), secrets))
	if output != "" {
		message += "\nThe end of its output:\n" + output
	}
	return &fault.Error{Kind: fault.KindConflict, Message: message, Resource: fault.Resource{Type: in.Event.ResourceType, ID: in.Event.LogicalID}}
}

func (in *invocation) cause(output string) string {
	f := in.Function
	switch {
	case in.badAnswer != nil:
		return "gave an answer that cannot be used: " + in.badAnswer.Error()
	case in.answer.Status == statusFailed:
		cause := strings.TrimSuffix("answered FAILED: "+in.answer.Reason, ": ")
		// Most functions put the real reason here, where AWS shows it to nobody.
		if len(in.answer.Data) > 0 && !in.answer.NoEcho {
			var data strings.Builder
			encoder := json.NewEncoder(&data)
			encoder.SetEscapeHTML(false)
			_ = encoder.Encode(in.answer.Data) // it came from JSON
			cause += ", with the Data " + strings.TrimSpace(data.String())
		}
		return cause
	case errors.Is(in.killedBy, errLoading):
		return fmt.Sprintf("was still loading its code after %.0f s; move slow work into the handler, and raise its Timeout", (loadAllowance + f.Timeout).Seconds())
	case errors.Is(in.killedBy, errTimeout):
		return fmt.Sprintf("had not answered at its Timeout of %.0f s; raise that, or see in the output what it waited for", f.Timeout.Seconds())
	case errors.Is(in.killedBy, errServiceTimeout):
		return fmt.Sprintf("had not answered at the resource's ServiceTimeout of %.0f s; raise that", in.ServiceTimeout.Seconds())
	case in.exit.Code == exitRaised && output != "":
		return "raised an exception before it answered: " + output[strings.LastIndexByte(output, '\n')+1:]
	case in.exit.Code == exitKilled:
		return fmt.Sprintf("was killed before it answered, most likely for passing its MemorySize of %d MB; raise that", f.MemoryMiB)
	case in.exit.Code != 0:
		return fmt.Sprintf("ended with status %d before it answered", in.exit.Code)
	}
	return "returned without answering the " + in.Event.RequestType + " request; every path through the handler must call cfnresponse.send, or PUT to the ResponseURL"
}

// tail returns the end of a task's output, fit to be shown.
func tail(output string, secrets []string) string {
	if len(output) > maxOutputBytes {
		// The provider may have cut the first line, and with it a secret.
		_, output, _ = strings.Cut(output, "\n")
	}
	output = strings.TrimSpace(printable(hide(output, secrets)))
	if len(output) > maxOutputBytes {
		output = "…" + strings.ToValidUTF8(output[len(output)-maxOutputBytes:], "")
	}
	return output
}

// printable keeps a stranger's function from sending commands to the user's terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

// hide masks each secret, also where JSON or Python's repr has escaped it.
func hide(text string, secrets []string) string {
	hidden := make([]bool, len(text))
	for _, secret := range secrets {
		lines := strings.Split(strings.TrimSpace(secret), "\n")
		for _, line := range lines {
			// The short lines of a document are its punctuation.
			if line = strings.TrimSpace(line); line == "" || len(line) > len(text) || len(lines) > 1 && len(line) < 4 {
				continue
			}
			for _, match := range escapable(line).FindAllStringIndex(text, -1) {
				for i := match[0]; i < match[1]; i++ {
					hidden[i] = true
				}
			}
		}
	}
	var shown strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			shown.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			shown.WriteString(mask)
		}
	}
	return shown.String()
}

func escapable(line string) *regexp.Regexp {
	var pattern strings.Builder
	for _, r := range line {
		if literal := regexp.QuoteMeta(string(r)); r < ' ' || r > '~' || strings.ContainsRune(`"'\`, r) {
			pattern.WriteString(`(?:(?:\\+(?:u[[:xdigit:]]{4}|x[[:xdigit:]]{2}|.))+|` + literal + ")")
		} else {
			pattern.WriteString(literal)
		}
	}
	return regexp.MustCompile(pattern.String())
}

// appendTexts adds the strings and numbers within a JSON value.
func appendTexts(texts []string, value any) []string {
	switch value := value.(type) {
	case map[string]any:
		for _, member := range value {
			texts = appendTexts(texts, member)
		}
	case []any:
		for _, item := range value {
			texts = appendTexts(texts, item)
		}
	case string, json.Number:
		texts = append(texts, fmt.Sprint(value))
	}
	return texts
}

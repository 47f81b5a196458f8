package mask

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// placeholders are what templates give a NoEcho parameter that is not used. They are no secret, and are common words.
var placeholders = []string{"default", "disabled", "empty", "enabled", "false", "none", "null", "true", "unused"}

// shortestPart is the length below which a line or a member of a value is more likely its syntax, or a user's name, than its secret.
const shortestPart = 8

// arnParts counts the parts of an ARN between colons, of which the last names the resource.
const arnParts = 6

// formsOf returns the ways in which a value may turn up in text.
func formsOf(value string) (forms []string) {
	for _, part := range partsOf(strings.TrimSpace(value)) {
		if len(part) < shortest || slices.Contains(placeholders, strings.ToLower(part)) {
			continue
		}
		asJSON, _ := json.Marshal(part) // a string always marshals
		inQuery := url.QueryEscape(part)
		forms = append(forms, part, string(asJSON), strconv.Quote(part), strconv.QuoteToASCII(part), inOctal(part),
			inQuery, strings.ReplaceAll(inQuery, "+", "%20"))
		if len(part) >= shortestInWord {
			forms = append(forms, inBase64(part)...)
		}
	}
	slices.Sort(forms)
	return slices.Compact(forms)
}

// partsOf returns a value, and what programs take out of one: a JSON object's members, a file's lines or a list's items.
func partsOf(value string) []string {
	var parts []string
	var members map[string]any
	switch arn := strings.SplitN(value, ":", arnParts); {
	case arn[0] == "arn" && len(arn) == arnParts: // all ARNs have pieces of the rest
		return arn[arnParts-1:]
	case json.Unmarshal([]byte(value), &members) == nil:
		for _, member := range members {
			if text, isText := member.(string); isText && len(text) >= shortestPart {
				parts = append(parts, text)
			}
		}
	case strings.Contains(value, "\n"):
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= shortestPart {
				parts = append(parts, line)
			}
		}
	default:
		parts = slices.Concat(strings.Split(value, ","), shellPieces(value))
	}
	return append(parts, value)
}

// shellPieces returns what a shell makes of a value that a template has put into a script unquoted.
func shellPieces(value string) []string {
	pieces := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(";&|<>()$`", r) })
	for _, piece := range pieces {
		for word := range strings.FieldsSeq(piece) {
			if len(word) >= shortestPart {
				pieces = append(pieces, word)
			}
		}
	}
	return pieces
}

// inOctal writes the bytes beyond ASCII as `bash -x` does in the C locale.
func inOctal(text string) string {
	var escaped strings.Builder
	for _, c := range []byte(text) {
		if c < utf8.RuneSelf {
			escaped.WriteByte(c)
		} else {
			fmt.Fprintf(&escaped, `\%03o`, c)
		}
	}
	return escaped.String()
}

// inBase64 returns the characters that a text gives within a longer one, such
// as user data. They depend on where it starts in base 64's groups of three bytes.
func inBase64(text string) (forms []string) {
	const bitsInByte, bitsInCharacter = 8, 6
	for before := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, before), text...))
		first := (before*bitsInByte + bitsInCharacter - 1) / bitsInCharacter
		end := (before + len(text)) * bitsInByte / bitsInCharacter
		forms = append(forms, encoded[first:end])
	}
	return forms
}

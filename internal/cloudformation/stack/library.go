package stack

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

// library is where nested templates are looked for before they are fetched.
type library struct {
	// texts has those that have been read, by location.
	texts map[string]string
	// local is Source.Local.
	local func(location string) (body []byte, found bool, err error)
}

func (e *Engine) textAt(ctx context.Context, location string, from library) (text string, err error) {
	text, found := from.texts[location]
	if found {
		return text, nil
	}
	var body []byte
	if from.local != nil {
		body, found, err = from.local(location)
	}
	switch {
	case found || err != nil:
	case isURL(location):
		body, err = e.Fetch(ctx, location)
	default:
		err = errNoRelativePaths
	}
	if err != nil {
		return "", err
	}
	return readText(withoutQuery(location), body)
}

var errNoRelativePaths = errors.New("it is not a URL, and no such file came with the template; use `muster deploy`, or first run `aws cloudformation package`")

// withoutQuery leaves out what may be a signature.
func withoutQuery(location string) string {
	location, _, _ = strings.Cut(location, "?")
	return location
}

// readText returns a template as UTF-8, in which it can be stored.
func readText(file string, body []byte) (string, error) {
	parsed, err := template.Parse(file, body)
	if err != nil {
		return "", err
	}
	return parsed.Text, nil
}

func isURL(location string) bool { return strings.Contains(location, "://") }

// locate resolves a TemplateURL against the location of the template that has it.
func locate(including, templateURL string) string {
	switch {
	case isURL(templateURL) || path.IsAbs(templateURL):
		return templateURL
	case isURL(including):
		scheme, rest, _ := strings.Cut(including, "://")
		rest, _, _ = strings.Cut(rest, "?")
		return scheme + "://" + path.Join(path.Dir(rest), templateURL)
	}
	return path.Join(path.Dir(including), templateURL)
}

package yamltext

import (
	"strings"
	"testing"
)

func TestAnErrorHasItsOwnLineAndAFix(t *testing.T) {
	const above = "top:\n  a: 1\n  b: 2\n"
	for line, fix := range map[string]string{
		"\tc: 3":        "not tabs",
		"  c: d: e":     `quote text that has ": "`,
		" c: 3":         "check the indentation",
		"  c: *d":       "anchor before its alias",
		`  c: "\d"`:     "double the backslash",
		`  c: "d`:       "close the quote",
		"  c: \x01":     "remove them",
		"  c: caf\xe9s": "as UTF-8",
		"  c:\u00a0d":   "no-break space",
		"  c:d":         "a space after its colon",
		"c\x00:\x00":    "as UTF-8",
		"```":           "Markdown fence",
	} {
		for _, end := range []string{"\n", "\r\n"} {
			_, err := Documents(strings.ReplaceAll(above+line+"\n\nlast: 1\n", "\n", end))
			if err == nil || err.Line != 4 || err.Text != line || !strings.Contains(err.Fix, fix) || strings.Contains(err.Cause, "line ") {
				t.Errorf("%q: got %#v, want line 4 and %q", line, err, fix)
			}
		}
	}
}

func TestAMissingSpaceOnTheFirstLine(t *testing.T) {
	if _, err := Documents("a:x\nb: y\n"); err == nil || !strings.Contains(err.Fix, "a space after its colon") {
		t.Errorf("got %#v", err)
	}
}

func TestAQuoteLeftOpenOnTheFirstLine(t *testing.T) {
	if _, err := Documents("a: \"x\nb: y\nc: z\n"); err == nil || err.Line != 1 {
		t.Errorf("got %#v, want line 1", err)
	}
}

func TestAddressesNeedNoQuotesInBrackets(t *testing.T) {
	documents, err := Documents(`[:7276, ::1, https://example.org/?a=1, "a\/b"]`)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{":7276", "::1", "https://example.org/?a=1", "a/b"} {
		if got := documents[0].Content[i].Value; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEmptyDocumentsDoNotCount(t *testing.T) {
	for text, want := range map[string]int{
		"%YAML 1.2\n---\na: 1": 1,
		"":                     0, "# nothing\n": 0, "---\n---\na: 1\n---\n": 1, "a: 1\n---\nb: 2\n---\nc: 3": 2,
	} {
		if documents, err := Documents(text); err != nil || len(documents) != want {
			t.Errorf("%q: got %d documents and %v, want %d", text, len(documents), err, want)
		}
	}
}

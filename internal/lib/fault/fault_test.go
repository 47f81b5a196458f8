package fault

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestLongInputIsCutAndTheFixIsKept(t *testing.T) {
	long := "x" + strings.Repeat("é", 100000)
	for _, err := range []error{Invalid(long, "%s is wrong; mend it", long), NotFound(Resource{ID: long}, "%s is missing; mend it", long)} {
		if text := err.Error(); len(text) > 1300 || !utf8.ValidString(text) || !strings.HasSuffix(text, "; mend it") {
			t.Errorf("got %d bytes: %.1500s", len(text), text)
		}
	}
}

func TestSuggest(t *testing.T) {
	known := []string{"c7a.xlarge", "c7a.large", "c6a.large", "c7i.large", "p5.48xlarge"}
	for word, want := range map[string]string{
		"c7a.larg":    " (did you mean c7a.large or c6a.large or c7a.xlarge?)",
		"P5.48XLARGE": " (did you mean p5.48xlarge?)",
		"banana":      "",
	} {
		if got := Suggest(word, known); got != want {
			t.Errorf("%s: got %q, want %q", word, got, want)
		}
	}
}

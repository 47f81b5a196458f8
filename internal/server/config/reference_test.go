package config

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the generated pages in docs/")

const referencePage = "../../../docs/reference/settings.md"

// visitKeys gives each key's path and default. A list's entries are at "[]", and a mapping's at ".NAME".
func visitKeys(path string, value reflect.Value, visit func(path string, value reflect.Value)) {
	switch kind := value.Type(); {
	case kind.Kind() == reflect.Pointer:
		visitKeys(path, reflect.Zero(kind.Elem()), visit)
	case kind.Kind() == reflect.Slice && kind.Elem().Kind() != reflect.Uint8:
		visitKeys(path+"[]", reflect.Zero(kind.Elem()), visit)
	case kind.Kind() == reflect.Map:
		visitKeys(path+".NAME", reflect.Zero(kind.Elem()), visit)
	case kind.Kind() == reflect.Struct && kind.NumField() > 0 && kind.Field(0).Tag.Get("yaml") != "":
		for field, inner := range value.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			visitKeys(strings.Trim(path+"."+name, "."), inner, visit)
		}
	default:
		visit(path, value)
	}
}

// explainedIn has the page of each section that configuration.md leaves to another, relative to the generated page.
var explainedIn = map[string]string{
	"tls":         "../guides/security.md",
	"boot":        "../guides/lifecycle.md",
	"fileSystems": "../guides/file-systems.md",
	"users":       "../guides/users.md",
	"groups":      "../guides/users.md",
	"host":        "../guides/own-hardware.md",
	"kubernetes":  "kubernetes.md",
}

// pageOf returns the page that explains a key, and checks that it names it.
func pageOf(t *testing.T, path string) string {
	words := regexp.MustCompile(`[a-z][A-Za-z]*`).FindAllString(path, -1)
	page := cmp.Or(explainedIn[words[0]], "configuration.md")
	if i := slices.Index(words, "tolerations"); i >= 0 { // what is in them is Kubernetes' own
		words = words[:i+1]
	}
	text, _ := os.ReadFile(filepath.Join(filepath.Dir(referencePage), page))
	if !regexp.MustCompile(`\b` + words[len(words)-1] + "[`:\\[]").Match(text) {
		t.Errorf("%s does not explain %s", page, path)
	}
	return page
}

func TestSettingsReferenceIsCurrent(t *testing.T) {
	page := "# Every key of muster.yaml\n\n`make generate` writes this page from the code. Where no default is given, the key's page says what happens without it.\n\n" +
		"| Key | Type | Default | Explained in |\n|---|---|---|---|\n"
	visitKeys("", reflect.ValueOf(Default()), func(path string, value reflect.Value) {
		kind, byDefault := "YAML", ""
		switch {
		case value.Kind() == reflect.String:
			kind = "text"
		case value.Kind() == reflect.Bool:
			kind = "switch"
		case value.CanInt() || value.CanUint() || value.CanFloat():
			kind = "number"
		}
		if !value.IsZero() {
			byDefault = fmt.Sprintf("`%v`", value)
		}
		link := pageOf(t, path)
		page += fmt.Sprintf("| `%s` | %s | %s | [%s](%s) |\n", path, kind, byDefault, filepath.Base(link), link)
	})
	if *update {
		if err := os.WriteFile(referencePage, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if have, _ := os.ReadFile(referencePage); string(have) != page {
		t.Errorf("%s is out of date; run `make generate`", referencePage)
	}
}

package template_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

func TestEveryFormOfAFileIsRead(t *testing.T) {
	const clean = "Resources:\n  R:\n    Type: Test::Any\n    Properties:\n      V:\n        Version: 25.10\n        Words: a\tb\n        Script: |\n          é \n          \tls  \n"
	const inJSON = "{\n\t\"Resources\": {\"R\": {\"Type\": \"Test::Any\", \"Properties\": {\"V\": {\"Version\": 25.10, \"Words\": \"a\\tb\", \"Script\": \"\\u00e9 \\n\\tls  \\n\"}}}}\n}"
	const want = `{"Script":"é \n\tls  \n","Version":25.10,"Words":"a\tb"}`
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	for name, text := range map[string]string{
		"YAML": clean, "JSON": inJSON,
		"a byte-order mark": "\ufeff" + clean, "a byte-order mark in JSON": "\ufeff" + inJSON,
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "document marks": "---\n" + clean + "---\n",
		"UTF-16LE": utf16(unicode.LittleEndian, strings.ReplaceAll(clean, "\n", "\r\n")), "UTF-16BE": utf16(unicode.BigEndian, inJSON),
		"anchors": "Metadata: {a: &a {Version: 25.10, Words: no}, s: &s \"é \\n\\tls  \\n\"}\nResources: {R: {Type: Test::Any, Properties: {V: {Words: \"a\\tb\", <<: *a, Script: *s}}}}",
	} {
		t.Run(name, func(t *testing.T) {
			if got := asJSON(valueOf(t, bind(t, text))); got != want {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestUnreadableFiles(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 10; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	for name, c := range map[string][2]string{
		"empty":             {"# nothing\n", "t.yaml: the file is empty"},
		"prose":             {"hello", "not a template"},
		"Latin-1":           {"a: b\nc: caf\xe9\n", ":2:…save the file as UTF-8"},
		"a tab":             {"a:\n  b: 1\n\tc: 2\n", ":3:…not tabs"},
		"bad indentation":   {"a:\n  b:\n    c: 1\n    d: 2\n   e: 3\nf: 4\n", ":5:…indentation"},
		"an open quote":     {"a: 1\nb: 'x\nc: 2\nd: 3\n", ":2:…close the quote"},
		"two short forms":   {"a: 1\nb: !Base64 !Sub x\n", ":2:…Fn::Base64: !Sub"},
		"no such anchor":    {"a: 1\nb: *x\nc: 1\n", ":2:…anchor"},
		"two documents":     {"a: 1\n---\nb: 2\n", ":3:…second YAML document"},
		"a trailing comma":  {"{\n\"a\": 1,\n}", ":3:…remove the comma"},
		"a missing comma":   {"{\n\"a\": 1\n\"b\": 2}", ":3:…missing comma"},
		"a comment in JSON": {"{\n// why\n\"a\": 1}", ":2:…remove the comment"},
		"a no-break space":  {"a:\u00a0b\nc: 1\n", ":2:…no-break space"},
		"a Markdown fence":  {"```yaml\na: 1\n```", ":1:…Markdown fence"},
		"too large":         {strings.Repeat("#", template.MaxBytes+1), "limit of 1048576 bytes"},
		"deep YAML":         {"a: " + strings.Repeat("[", 101) + strings.Repeat("]", 101), "limit of 100"},
		"deep JSON":         {`{"a":` + strings.Repeat("[", 101) + strings.Repeat("]", 101) + "}", "limit of 100"},
		"endless brackets":  {"a: " + strings.Repeat("[", 500_000), "flatten"},
		"a recursive alias": {"a: &a [*a]", "its own anchor"},
		"many aliases":      {laughs, "limit of 200000"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := template.Parse("t.yaml", []byte(c[0]))
			expect(t, problemsOf(err), c[1])
		})
	}
}

func TestExpansionIsBounded(t *testing.T) {
	sub, loops := "0123456789", `{"${A}${B}${C}${D}${E}${F}${G}": 1}`
	for _, name := range "ABCDEFG" {
		sub = `!Sub ["` + strings.Repeat("${X}", 10) + `", {X: ` + sub + `}]`
		loops = fmt.Sprintf(`{"Fn::ForEach::%c": [%[1]c, [0,1,2,3,4,5,6,7,8,9], %s]}`, name, loops)
	}
	_, err := tryBind(withValue(sub), input())
	expect(t, problemsOf(err), "Resources.R: …limit of 4 MiB")
	_, err = tryBind(withValue(loops), input())
	expect(t, problemsOf(err), ":20:…limit of 200000")
	_, err = tryBind(`Parameters: {P: {Type: String, AllowedPattern: "(a+)+b"}}`+oneResource, input("P="+strings.Repeat("a", 60)))
	expect(t, problemsOf(err), "Parameters.P: …within the limit of 1s")
	_, err = tryBind(withValue(`"`+strings.Repeat("{{resolve:ssm:a}}", 201)+`"`), input())
	expect(t, problemsOf(err), "limit of 200 dynamic references")
	_, err = tryBind(chain(501), input())
	expect(t, problemsOf(err), "has 501 entries, and the limit is 500")
}

// chain returns a template in which each resource refers to the one before.
func chain(resources int) string {
	text := "Resources:\n  R0: {Type: Test::Queue}\n"
	for i := 1; i < resources; i++ {
		text += fmt.Sprintf("  R%d: {Type: Test::Queue, Properties: {Subnets: [!Sub '${R%d.Arn}']}}\n", i, i-1)
	}
	return text
}

func TestAResourceCostsTheSameInALargeTemplate(t *testing.T) {
	allocations := func(resources int) float64 {
		b := bind(t, chain(resources))
		return testing.AllocsPerRun(100, func() { _, _ = b.Properties(t.Context(), b.Resources[resources-1], fakeEnvironment{}) })
	}
	if small, large := allocations(50), allocations(500); large > small {
		t.Errorf("it allocates %v times among 50 resources, and %v times among 500", small, large)
	}
}

func BenchmarkBindAndEvaluate(b *testing.B) {
	for _, resources := range []int{50, 500} {
		text := chain(resources)
		b.Run(fmt.Sprint(resources), func(b *testing.B) {
			for b.Loop() {
				bound, err := tryBind(text, input())
				if err != nil {
					b.Fatal(err)
				}
				for _, r := range bound.Resources {
					_, _ = bound.Properties(b.Context(), r, fakeEnvironment{})
				}
			}
		})
	}
}

package mask

import (
	"encoding/base64"
	"errors"
	"log/slog"
	"strings"
	"testing"
)

func setOf(values ...string) *Set {
	s := new(Set)
	s.Add(values...)
	return s
}

func TestText(t *testing.T) {
	const long = "correct-horse-battery-staple"
	for _, c := range []struct{ value, text, want string }{
		{"hunter2", "mysql -phunter2 HUNTER2", "mysql -p**** ****"},
		{"it's-a-$ecret", `+ echo 'it'\''s-a-$ecret'`, "+ echo '****'"},
		{`a"b\c<&>d`, `{"p": "a\"b\\c\u003c\u0026\u003ed"}`, `{"p": "****"}`},
		{"p@ss w/rd", "?p=p%40ss+w%2Frd", "?p=****"},
		{"pässwort", `$'p\303\244sswort'`, "$'****'"},
		{long, `not "correct-horse-b…"`, `not "****…"`},
		{long, "correct horses", "correct horses"},
		{"first line\nsecond line\n}", "+ x=second line }", "+ x=**** }"},
		{"Alloc,hunter2", "bad flag hunter2", "bad flag ****"},
		{`{"user": "slurm", "password": "s3cr3t-99"}`, "slurm s3cr3t-99", "slurm ****"},
		{"arn:aws:iam::000000000000:role/hidden", "arn:aws:iam::000000000000:role/hidden", "arn:aws:iam::000000000000:****"},
		{"Tr0ub;4dor&x9Zq", "+ PW=Tr0ub\n4dor: command not found", "+ PW=****\n****: command not found"},
		{"open sesame-1234", "sesame-1234: cannot open", "****: cannot open"},
		{"test", "test the latest", "**** the latest"},
		{"no", "no room", "no room"},
		{"NONE", "accounting is NONE", "accounting is NONE"},
	} {
		if got := setOf(c.value).Text(c.text); got != c.want {
			t.Errorf("%q in %q: got %q, want %q", c.value, c.text, got, c.want)
		}
	}
}

func TestAValueWithinBase64(t *testing.T) {
	for _, before := range []string{"", "p", "p=", "pw="} {
		encoded := base64.StdEncoding.EncodeToString([]byte(before + "hunter2-secret\n"))
		if got := setOf("hunter2-secret").Text(encoded); !strings.Contains(got, Stars) || len(got) > len(encoded)-12 {
			t.Errorf("%s became %s", encoded, got)
		}
	}
}

func TestChunks(t *testing.T) {
	const text = "a hunter2-secret-word b"
	s := setOf("hunter2-secret-word")
	for cut := range len(text) {
		if got := strings.Join(s.Chunks([]string{text[:cut], text[cut:]}, true), ""); got != "a **** b" {
			t.Errorf("cut at %d: got %q", cut, got)
		}
		if got := s.Chunks([]string{text[:cut]}, false)[0]; strings.Contains(got, "hun") {
			t.Errorf("unfinished at %d: got %q", cut, got)
		}
	}
}

func TestDocumentsKeepTheirForm(t *testing.T) {
	s := setOf("a<b>&\"secret")
	rewrite := func(path []string, text string) string {
		if strings.Join(path, ".") == "list.kept" {
			return text
		}
		return s.Text(text)
	}
	const inJSON, inXML = `a\u003cb>&\"secret`, "a&lt;b&gt;&amp;&#34;secret"
	got := JSON([]byte(`{"list": [{"kept" : "`+inJSON+`"}, "`+inJSON+`\n{", 1e3], "\\": {}}`), rewrite)
	if want := `{"list": [{"kept" : "` + inJSON + `"}, "****\n{", 1e3], "\\": {}}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
	got = XML([]byte(`<?xml version="1.0"?><list xmlns="x"><empty/><kept>`+inXML+`</kept><other>`+inXML+`&lt;</other></list>`), rewrite)
	if want := `<?xml version="1.0"?><list xmlns="x"><empty/><kept>` + inXML + `</kept><other>****&lt;</other></list>`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLogger(t *testing.T) {
	var written strings.Builder
	log := setOf("hunter2").Logger(slog.New(slog.NewTextHandler(&written, nil)))
	log.With("given", "hunter2").Warn("bad hunter2", "error", errors.New("not hunter2"), slog.Group("all", "notices", []string{"hunter2"}), "count", 3)
	if want := `msg="bad ****" given=**** error="not ****" all.notices=[****] count=3`; !strings.Contains(written.String(), want) {
		t.Errorf("got %s, want %s", written.String(), want)
	}
}

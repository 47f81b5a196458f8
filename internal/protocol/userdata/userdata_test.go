package userdata

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/muster-hpc/muster/internal/protocol/userdata/sample"
)

const mimeTop = sample.Headers

var multipart, config, gzipped, encoded = sample.Multipart, sample.Config, sample.Gzip, sample.Base64

func scriptNamed(name string) string {
	return typeScript + "\nContent-Disposition: attachment; filename=\"" + name + "\""
}

func nested(depth int) string {
	text := "Content-Type: text/x-shellscript\n\n#!/bin/sh\n"
	for i := range depth {
		text = fmt.Sprintf("Content-Type: multipart/mixed; boundary=b%d\n\n--b%[1]d\n%s", i, text)
	}
	return "MIME-Version: 1.0\n" + text
}

func aliasBomb() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8)+"x")
	}
	return text
}

const (
	hello     = "#!/bin/sh\necho hello\n"
	inBase64  = "\nContent-Transfer-Encoding: base64"
	oneScript = "script part-001"
)

// readings give the tasks of user data, and words of each thing that is said of it.
var readings = []struct {
	name, userData, tasks string
	said                  []string
}{
	{"nothing", " \n", "", nil},
	{"no closing boundary", multipart(typeScript, hello), oneScript, nil},
	{"a closing boundary", multipart(typeScript, hello) + "--==B==--\n", oneScript, nil},
	{"a closing boundary with no dashes", multipart(typeScript, hello) + "--==B==\n", oneScript, nil},
	{"a folded header and a bare boundary", "Content-Type: multipart/mixed;\n boundary=//\nMIME-Version: 1.0\n\n--// \n\n" + hello, oneScript, nil},
	{"gzip", gzipped(multipart(typeScript, hello)), oneScript, nil},
	{"a base64 part", multipart(typeConfig+inBase64, encoded("runcmd: [a]")), "runcmd", nil},
	{"a gzip part", multipart("application/x-gzip"+inBase64, encoded(gzipped("#cloud-config\nruncmd: [a]"))), "runcmd", nil},
	{"a type from the first line", multipart("text/plain", "#cloud-boothook\n"+hello, typeScript, "#cloud-config\nbootcmd: [a]"), "boothook part-001, bootcmd", nil},
	{"nested", nested(maxMIMEDepth), oneScript, nil},
	{"scripts by name", multipart(scriptNamed("b"), hello, scriptNamed("../a"), hello, typePerBoot, hello), "per-boot part-003, script .._a, script b", nil},
	{"modules in order", config("runcmd: [a]\npackages: [b]\nusers: [c]\nmounts: [['fs-1:/', /d]]\nwrite_files: [{path: /e, defer: yes}, {path: /f}]\nbootcmd: [g]"),
		"bootcmd, write_files, mounts, users, packages, write_files_deferred, runcmd", nil},

	{"a bare script", hello, oneScript, []string{"not MIME multipart"}},
	{"bare cloud-config", "#cloud-config\nruncmd: [a]", "runcmd", []string{"not MIME multipart"}},
	{"bare cloud-config with no mark", "runcmd:\n- a", "runcmd", []string{"not MIME multipart"}},
	{"no shebang", multipart(typeScript, "echo"), oneScript, []string{"line 7: the script part-001 has no #!"}},
	{"a blank first line", "\n" + config("x: 1"), "", []string{"before the MIME headers", "line 8: the cloud-config key \"x\""}},
	{"no MIME-Version", strings.TrimPrefix(config("runcmd: [a]"), "MIME-Version: 1.0\n"), "runcmd", []string{"no MIME-Version"}},
	{"one name twice", multipart(scriptNamed("a"), hello, scriptNamed("a"), hello), "script a, script a.2", []string{"two scripts are named a"}},
	{"another type", multipart("text/x-include-url", "https://example.com", typeScript, hello), "script part-002", []string{`line 5: part-001 is of type "text/x-include-url"`}},
	{"no type", multipart("text/plain", "echo"), "", []string{"its type is unknown"}},
	{"no line after the headers", mimeTop + "--==B==\nContent-Type: text/cloud-config\nruncmd:\n- a\n", "", []string{"no keys such as runcmd", `line 6: "runcmd" is read as a header`}},
	{"a boundary that differs", strings.Replace(multipart(typeScript, hello), "--==B==", "--==C==", 1), "", []string{"no line is exactly --==B=="}},
	{"a boundary closed early", multipart(typeScript, hello) + "--==B==--\n" + hello, oneScript, []string{"line 10: what follows the closing boundary"}},
	{"base64 twice", encoded(multipart(typeScript, hello)), "", []string{"base64 twice"}},
	{"damaged base64", multipart(typeScript+inBase64, "*", typeScript, hello), oneScript, []string{"base64 is damaged"}},
	{"cut gzip", gzipped(hello)[:20], "", []string{"gzip is damaged"}},
	{"too much gzip", gzipped(strings.Repeat("#", maxExpandedBytes+1)), "", []string{"limit of 1 MiB"}},
	{"too deep", nested(maxMIMEDepth + 1), "", []string{"more than 8 deep"}},

	{"bad YAML", multipart(typeConfig, "runcmd:\n- a\n- \"b", typeScript, hello), "script part-002", []string{"line 9: nothing in the cloud-config part-001 runs"}},
	{"bad YAML in base64", multipart(typeConfig+inBase64, encoded("a: 1\nb: *c")), "", []string{"line 2 of part-001"}},
	{"a command with a colon", config("bootcmd: [a]\nruncmd:\n- a\n- echo b: c"), "bootcmd", []string{"line 10: runcmd does not run, as a command must be text"}},
	{"a negated command", config("runcmd:\n- é\n- ! grep a b"), "", []string{`line 9: nothing in the cloud-config part-001 runs, as its YAML cannot be read: the tag "!"`}},
	{"an unknown tag", config("runcmd:\n- !Sub a"), "", []string{`the tag "!Sub" is unknown`}},
	{"a template's braces", config("runcmd:\n- {{ a }}"), "", []string{"a key must be text"}},
	{"a second document", config("runcmd: [a]\n---\nbootcmd: [b]"), "", []string{"line 9: nothing in the cloud-config part-001 runs"}},
	{"a wrong indent", config("runcmd:\n  - a\n  - b\n - c"), "", []string{"line 10: nothing in the cloud-config part-001 runs, as its YAML cannot be read: did not find expected key; check the indentation"}},
	{"a directive", config("%YAML 1.2\n---\nruncmd: [a]"), "runcmd", nil},
	{"a truth as a command", config("runcmd: [yes, 'no', !!str on]"), "runcmd", []string{"YAML does not read yes as text"}},
	{"a tab in a command", config("runcmd:\n- echo a\tb"), "", []string{"line 8: nothing in the cloud-config part-001 runs"}},
	{"a no-break space", config("runcmd:\n- a\n-\u00a0b"), "", []string{"line 9 has a no-break space"}},
	{"a control character", config("runcmd:\n- a\x00"), "", []string{"there is a control character"}},
	{"a Markdown fence", "```\n" + hello + "```", "", []string{"Markdown fence"}},
	{"one key twice", config("runcmd: [a]\nruncmd: [b]"), "runcmd", []string{`line 7: "runcmd" has no effect, as the one at line 8`}},
	{"other keys", config("ntp: {}\nwrite_files: [{path: /a, mode: 1}]\nusers: [{name: a, passwd: x}]\npackages: [{snap: [a]}]"), "write_files, users",
		[]string{`line 7: the cloud-config key "ntp"`, `line 8: "mode" in write_files`, `line 9: "passwd" in users`, `line 10: "snap" in packages`}},
	{"a decimal mode", config("write_files: [{path: /a, permissions: 644}]"), "write_files", []string{"gives the mode 1204"}},
	{"a file with no path", config("write_files: [{path: /a}, {content: b}]"), "", []string{"a file has no path"}},
	{"an option for a package", config("packages: [--nogpgcheck]"), "", []string{`"--nogpgcheck" is no name`}},
	{"a path for a user", config("users: [../a]"), "", []string{`"../a" is no name`}},
	{"a disk", config("mounts: [[ephemeral0, /scratch]]"), "", []string{`the mount of "ephemeral0" has no effect`}},
	{"options with no quotes", config("mounts: [['fs-1:/', /a, efs, tls,_netdev]]"), "", []string{"options that have commas"}},
	{"an alias bomb", config(aliasBomb()), "", []string{"with its aliases written out"}},
	{"an alias of itself", config("a: &a [*a]"), "", []string{`no anchor is named "a"`}},
	{"too much YAML", config("a: " + strings.Repeat("b", maxYAMLBytes)), "", []string{"limit of 128 KiB"}},
	{"a long key", config(strings.Repeat("a", maxKeyBytes+1) + ": b"), "", []string{"longer than 256 bytes"}},
	{"deep brackets", config("a: " + strings.Repeat("[", 5000)), "", []string{"more than 32 deep"}},
	{"deep dashes", config("a:\n" + strings.Repeat("- ", 5000)), "", []string{"more than 32 deep"}},
}

func taskNames(p *Plan) string {
	var names []string
	for _, t := range p.Tasks {
		names = append(names, t.Name)
	}
	return strings.Join(names, ", ")
}

func TestReading(t *testing.T) {
	for _, c := range readings {
		t.Run(c.name, func(t *testing.T) {
			if got := taskNames(Parse([]byte(c.userData))); got != c.tasks {
				t.Errorf("the tasks are %q, want %q", got, c.tasks)
			}
			if said := Review([]byte(c.userData)); !slices.EqualFunc(said, c.said, strings.Contains) {
				t.Errorf("it says %q, want %q", said, c.said)
			}
		})
	}
}

func TestHowItWasSavedChangesOnlyTheNotices(t *testing.T) {
	sound := multipart(typeBoothook, "#cloud-boothook\n"+hello, typeConfig, "runcmd:\n- |\n  a\n  b\n", typeScript, hello)
	windows := strings.ReplaceAll(sound, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, text := range map[string]string{"CRLF": windows, "CR": strings.ReplaceAll(sound, "\n", "\r"), "a mark": "\xef\xbb\xbf" + sound, "UTF-16": wide} {
		p := Parse([]byte(text))
		var scripts []string
		for _, task := range p.Tasks {
			scripts = append(scripts, strings.TrimSpace(string(task.Script)))
		}
		if want := []string{"#!/bin/sh\necho hello", "#!/bin/bash\na\nb", "#!/bin/sh\necho hello"}; !slices.Equal(scripts, want) {
			t.Errorf("%s: the scripts are %q, want %q", name, scripts, want)
		}
		if len(p.faults) > 0 || len(p.notices) == 0 {
			t.Errorf("%s: it says %q, want only notices", name, p.sentences())
		}
	}
}

func TestEmbeddedScriptsComeThroughByteForByte(t *testing.T) {
	indented := func(script string) string {
		return "    " + strings.ReplaceAll(strings.TrimSuffix(script, "\n"), "\n", "\n    ") + "\n"
	}
	for name, script := range map[string]string{
		"spaces at line ends": "a  \nb \\ \nc \t \n",
		"tabs":                "cat <<-END\n\ta\tb\n\tEND\n",
		"blank lines":         "a\n\n   \n\t\nb\n",
		"deeper lines":        "if a; then\n      b\nfi\n",
		"YAML's own marks":    "# a: b\n- [c, *d] &e !f\n---\n...\n'g' \"h\\n\" %i | >\n",
		"other alphabets":     "echo 'é\u00a0日本 \U0001F600'\n",
	} {
		// The first block is followed by a key, and the second by the end of the part.
		p := Parse([]byte(config("runcmd:\n  - |\n" + indented(script) + "write_files:\n- path: /a\n  content: |\n" + indented(script))))
		if len(p.Config.Files) != 1 || len(p.sentences()) > 0 {
			t.Fatalf("%s: got %+v and %q", name, p.Config, p.sentences())
		}
		if got := string(p.Config.Files[0].Content); got != script {
			t.Errorf("%s: the file holds %q, want %q", name, got, script)
		}
		if got, want := string(p.Config.runCommands), "#!/bin/bash\n"+script+"\n"; got != want {
			t.Errorf("%s: runcmd is %q, want %q", name, got, want)
		}
	}
}

func TestMerging(t *testing.T) {
	for _, c := range []struct {
		header, rules, want string
		loses               bool
	}{
		{"", "", "c", true},
		{"\nMerge-Type: list(append)+dict(no_replace,recurse_list)+str()", "", "a b c", false},
		{"", "merge_how: list(prepend)+dict(recurse_array)", "c a b", false},
		{"", "merge_how:\n- {name: list, settings: [append]}\n- {name: dict, settings: [no_replace, recurse_list]}", "a b c", false},
		{"", "merge_type: dict(no_replace)+list(append)", "a b", true},
		{"", "merge_how: dict(recurse_list)+list()", "c b", true},
		{"", "merge_how: list(append)", "a b", true},
		{"", "merge_how: append", "a b", true},
	} {
		p := Parse([]byte(multipart(typeConfig, "runcmd: [a, b]\npackages: [p]", typeConfig+c.header, "runcmd: [c]\n"+c.rules)))
		got := strings.Join(strings.Fields(string(p.Config.runCommands))[1:], " ")
		if got != c.want || len(p.Config.Packages) != 1 || (len(p.sentences()) > 0) != c.loses {
			t.Errorf("%s%s: runs %q with %q and says %q, want %q", c.header, c.rules, got, p.Config.Packages, p.sentences(), c.want)
		}
	}
}

func TestFormsOfUsersAndGroups(t *testing.T) {
	for yaml, want := range map[string]string{
		"groups: a, b\nusers: default, c":                                                      "[{a []} {b []}] [ec2-user[] c[]]",
		"groups: [a, {b: [c, d]}]\nusers: {c: true, d: no}":                                    "[{a []} {b [c d]}] [c[]]",
		"groups: {a: c}\nusers: {c: {uid: 7, system: true}}":                                   "[{a [c]}] [c[--uid=7 --system]]",
		"users: [{name: c, groups: 'a, b', primary-group: p, lock_passwd: true, sudo: false}]": "[] [c[--groups=a,b --gid=p]]",
	} {
		p := Parse([]byte(config(yaml)))
		var people []string
		for _, u := range p.Config.Users {
			people = append(people, u.Name+fmt.Sprint(u.Options))
		}
		if got := fmt.Sprint(p.Config.Groups, people); got != want || len(p.sentences()) > 0 {
			t.Errorf("%s: got %s and %q, want %s", yaml, got, p.sentences(), want)
		}
	}
}

func FuzzPlan(f *testing.F) {
	for _, c := range readings {
		if len(c.userData) < 1000 {
			f.Add([]byte(c.userData))
		}
	}
	f.Add([]byte("#cloud-config\na: &a {b: !!str c}\n? d\n: {<<: [*a]}\nmerge_how: [[list, append], [dict]]\ngroups: [{a: b}]\nruncmd:\n- >-\n  e\n"))
	f.Fuzz(func(t *testing.T, userData []byte) {
		p := Parse(userData)
		seen := map[string]bool{}
		for _, task := range p.Tasks {
			if path := task.Args[0]; seen[task.Name] || task.Script != nil && (filepath.Clean(path) != path || !strings.HasPrefix(path, "/var/lib/cloud/")) {
				t.Errorf("the task %q at %q has another's name, or is out of place", task.Name, path)
			}
			seen[task.Name] = true
		}
		for _, said := range p.sentences() {
			if len(said) > 2000 || strings.ContainsAny(said, "\n\x1b") {
				t.Errorf("%q is not one short line", said)
			}
		}
	})
}

package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// loadText returns the error with the file's folder cut off.
func loadText(t *testing.T, text string) (Config, string) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, FileName), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := Load(dir)
	if err != nil {
		return config, strings.TrimPrefix(err.Error(), dir+"/")
	}
	return config, ""
}

func TestLoadReadsAFileHoweverItWasSaved(t *testing.T) {
	const text = `# The lab's machine
egress: none
overcommit: false
quotas:
  queuesPerCluster: &few 8
instanceTypes:
  - {name: lab.large, vcpus: *few, memoryMiB: "4096"}
`
	want := Default()
	want.Egress, want.Overcommit, want.Quotas.QueuesPerCluster = "none", false, 8
	want.InstanceTypes = []InstanceType{{Name: "lab.large", VCPUs: 8, MemoryMiB: 4096}}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text) // ASCII always encodes
	for name, text := range map[string]string{
		"plain": text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "byte-order mark": "\ufeff" + text, "UTF-16": utf16,
		"no-break spaces":      strings.ReplaceAll(text, " ", "\u00a0"),
		"a comment in Latin-1": "# caf\xe9\n" + text,
		"markers":              "%YAML 1.2\n---\n" + text + "...\n", "empty second document": text + "---\n# nothing\n",
	} {
		if got, problem := loadText(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %s", name, got, problem)
		}
	}
}

func TestLoadKeepsTheDefaultsOfWhatIsNotSet(t *testing.T) {
	if got, err := Load(t.TempDir()); !reflect.DeepEqual(got, Default()) {
		t.Errorf("no file: got %+v, %v", got, err)
	}
	for _, text := range []string{"", "# egress: none\n", "---\n", "overcommit:\nquotas:\n"} {
		if got, problem := loadText(t, text); !reflect.DeepEqual(got, Default()) {
			t.Errorf("%q: got %+v, %s", text, got, problem)
		}
	}
}

func TestLoadNamesTheLineAndTheCause(t *testing.T) {
	const types = "instanceTypes:\n- {name: a, vcpus: 1, memoryMiB: 1}\n"
	for _, c := range []struct{ text, want string }{
		{"\negres: none", ":2: egres is not a setting (did you mean egress?)"},
		{"quotas:\n  1: 2", ":2: quotas.1 is not a setting"},
		{"egress: none\negress: nat", `:2: mapping key "egress" already defined`},
		{"egress:none", `:1: the file must be lines of the form "key: value"`},
		{"egress: open", ":1: egress: must be nat or none"},
		{"egress: !!binary x", ":1: egress: Muster reads no YAML tags"},
		{`egress: "none`, ":1: could not find end character"},
		{"listen: 7275", ":1: listen: must be an address and a port"},
		{"listen: 0.0.0.0:7275", `:1: listen: "0.0.0.0:7275" is not a loopback address`},
		{"network: 10.210.0.0/24", ":1: network: must be an IPv4 /16"},
		{"overcommit: no", ":1: overcommit: must be true or false"},
		{"requestsPerSecond: 1.5", ":1: requestsPerSecond: must be a whole number"},
		{"requestsPerSecond: 010", ":1: requestsPerSecond: must be a whole number"},
		{"quotas:\n  queuesPerCluster: 0", ":2: quotas.queuesPerCluster: must be 1 or more"},
		{"quotas:\n\tqueuesPerCluster: 5", ":2: YAML does not allow a tab"},
		{"instanceTypes:\n  name: a", ":2: instanceTypes: must be a list"},
		{types + "- name: 1.10", ":3: instanceTypes[1].name: must be text in quotes"},
		{types + "- name: b\n  vcpus: 0", ":4: instanceTypes[1].vcpus: must be at least 1"},
		{types + "- name: b\n  vcpus: 1", ":3: instanceTypes[1].memoryMiB: must be at least 1"},
		{"\negress: \"none\nlisten: x\n", ":2: could not find end character"},
		{"users:\n-\n", ":2: users[0]: the item is empty"},
		{"egress: &open nat\nrequestsPerSecond: *open", ":1: requestsPerSecond: must be a whole number"},
		{"quotas: &self {<<: *self}", ":1: merge-key: cyclic merge alias"},
		{"egress: *none", ":1: unknown anchor 'none' referenced; put an anchor before its alias"},
		{types + "- {name: b, pricePerHour: NaN}", ":3: instanceTypes[1].pricePerHour: must be a number"},
		{"kubernetes:\n  podTemplate: {a: .inf}", ":2: kubernetes.podTemplate: a value has no form in JSON"},
		{"listen: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), ":1: lists and mappings nest deeper than the limit of 32"},
		{"egress: nat\n---\negress: none", ":3: a second document"},
		{"---\n---\negress: none", ":3: a second document"},
		{"listen: " + strings.Repeat("[", 30000), ":1: lists and mappings nest deeper than the limit of 32"},
		{strings.Repeat("- ", 30000), ":1: lists and mappings nest deeper than the limit of 32"},
		{strings.Repeat("#", maxFileBytes+1), " is larger than the limit of 64 KiB"},
	} {
		if _, got := loadText(t, c.text); !strings.HasPrefix(got, FileName+c.want) {
			t.Errorf("%.60q:\n got %s\nwant %s", c.text, got, FileName+c.want)
		}
	}
}

func TestLocate(t *testing.T) {
	t.Chdir("/usr")
	for _, c := range []struct {
		own, xdg string
		want     Paths
	}{
		{"", "", Paths{"/home/ada/.local/state/muster", "/home/ada/.cache/muster"}},
		{"", "relative", Paths{"/home/ada/.local/state/muster", "/home/ada/.cache/muster"}},
		{"", "/xdg", Paths{"/xdg/muster", "/xdg/muster"}},
		{"here/", "/xdg", Paths{"/usr/here", "/usr/here"}},
	} {
		for name, value := range map[string]string{"HOME": "/home/ada", "MUSTER_HOME": c.own, "MUSTER_CACHE": c.own, "XDG_STATE_HOME": c.xdg, "XDG_CACHE_HOME": c.xdg} {
			t.Setenv(name, value)
		}
		if got, err := Locate(); got != c.want {
			t.Errorf("%q and %q: got %v, %v; want %v", c.own, c.xdg, got, err, c.want)
		}
	}
}

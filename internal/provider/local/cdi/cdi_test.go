package cdi

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const cards = `cdiVersion: 0.5.0
kind: example.com/gpu
devices:
  - {name: "0", containerEdits: {deviceNodes: [{path: /dev/card0}]}}
  - {name: alias, containerEdits: {deviceNodes: [{path: /dev/card0}]}}
  - {name: "1:0", containerEdits: {deviceNodes: [{path: /dev/card1}, {path: /dev/slice0}]}}
  - {name: "1:1", containerEdits: {deviceNodes: [{path: /dev/card1}, {path: /dev/slice, hostPath: /dev/slice1}]}}
  - {name: net, containerEdits: {netDevices: [{name: ib0, hostInterfaceName: ib0}]}}
  - {name: late, containerEdits: {hooks: [{hookName: poststop, path: /bin/true}]}}
  - {name: empty, containerEdits: {mounts: [null]}}
containerEdits:
  deviceNodes: [{path: /dev/control}]
`

func folderWith(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestEachDeviceGetsAFileOfItsOwn(t *testing.T) {
	later := `{
	"cdiVersion": "0.5.0", "kind": "example.com/gpu",
	"devices": [{"name":"0", "containerEdits": {"deviceNodes": [{"path": "/dev/new0"}]}}]
}`
	dirs := []string{
		folderWith(t, map[string]string{"cards.yaml": "\ufeff" + strings.ReplaceAll(cards, "\n", "\r\n"), "another.yaml": "{"}),
		"/no/such/folder",
		folderWith(t, map[string]string{"cards.json": later}),
	}
	devices, err := Find(dirs, []string{"example.com/gpu=0", "example.com/gpu=1:0", "example.com/gpu=1:1"})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"/dev/new0", "/dev/slice0", "/dev/slice1"} {
		if devices[i].Node != want {
			t.Errorf("%s has %s, want %s", devices[i].Name, devices[i].Node, want)
		}
	}
}

func TestWhatCannotBeGivenIsRefused(t *testing.T) {
	dirs := []string{folderWith(t, map[string]string{"cards.yaml": cards, "newer.yaml": "kind: example.com/next\nnovelty: 1\n"})}
	for names, want := range map[string]string{
		"example.com/gpu=0 example.com/gpu=alias": "name each GPU once",
		"example.com/gpu=9":                       "they have: example.com/gpu=0, ",
		"example.com/next=0":                      `newer.yaml cannot be read: line 2: unknown field "novelty"`,
		"example.com/gpu=net":                     "netDevices",
		"example.com/gpu=late":                    `a hook at "poststop"`,
		"example.com/gpu=empty":                   "empty entry",
	} {
		if _, err := Find(dirs, strings.Fields(names)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", names, err, want)
		}
	}
}

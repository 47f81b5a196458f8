// Package cdi reads the Container Device Interface's specifications, in which
// a GPU's vendor says what a container needs in order to use it.
package cdi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/muster-hpc/muster/internal/lib/text"
)

// Dirs hold the specifications. A device in a later one hides its namesake in an earlier.
var Dirs = []string{"/etc/cdi", "/var/run/cdi"}

const (
	maxFileBytes = 4 << 20
	// hookNames lacks poststop, as runc is long gone when an instance ends.
	hookNames = "prestart createRuntime createContainer startContainer poststart"
)

// Device is one device, with the edits that it asks of a container.
type Device struct {
	// Name is qualified, such as nvidia.com/gpu=0.
	Name string
	// Own are the device's edits, and Common those of all in its File.
	Own, Common specs.ContainerEdits
	File        string
	// Node is a device file of the host's that none of those found with it has.
	Node string
}

// HostPath is where the host has a device file.
func HostPath(node *specs.DeviceNode) string { return cmp.Or(node.HostPath, node.Path) }

// Find returns the named devices, which must be distinct.
func Find(dirs, names []string) ([]Device, error) {
	if len(names) == 0 {
		return nil, nil
	}
	known, unread := readAll(dirs)
	var devices []Device
	users := map[string]int{}
	for _, name := range names {
		device, ok := known[name]
		if !ok {
			return nil, errors.Join(fmt.Errorf("no specification in %s has the device %s (they have: %s); "+
				"correct the name, or have the vendor's tool write one, as `nvidia-ctk cdi generate` does",
				strings.Join(dirs, " or "), name, cmp.Or(strings.Join(slices.Sorted(maps.Keys(known)), ", "), "none")), unread)
		}
		if err := errors.Join(checkEdits(device.Own), checkEdits(device.Common)); err != nil {
			return nil, fmt.Errorf("%s: %s %w", device.File, name, err)
		}
		for _, node := range device.Own.DeviceNodes {
			users[HostPath(node)]++
		}
		devices = append(devices, device)
	}
	for i, device := range devices {
		own := slices.IndexFunc(device.Own.DeviceNodes, func(node *specs.DeviceNode) bool { return users[HostPath(node)] == 1 })
		if own < 0 {
			return nil, fmt.Errorf("%s has no device file that is its alone; name each GPU once, by itself", device.Name)
		}
		devices[i].Node = HostPath(device.Own.DeviceNodes[own])
	}
	return devices, nil
}

// readAll reads on past a bad file, which may be another vendor's.
func readAll(dirs []string) (known map[string]Device, unread error) {
	known = map[string]Device{}
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if !errors.Is(err, fs.ErrNotExist) {
			unread = errors.Join(unread, err)
		}
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			if extension := filepath.Ext(path); extension != ".yaml" && extension != ".json" {
				continue
			}
			spec, err := read(path)
			if err != nil {
				unread = errors.Join(unread, fmt.Errorf("%s cannot be read: %w", path, err))
				continue
			}
			for _, device := range spec.Devices {
				name := spec.Kind + "=" + device.Name
				known[name] = Device{Name: name, Own: device.ContainerEdits, Common: spec.ContainerEdits, File: path}
			}
		}
	}
	return known, unread
}

func read(path string) (spec specs.Spec, err error) {
	file, err := os.Open(path)
	if err != nil {
		return spec, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return spec, err
	}
	if len(data) > maxFileBytes {
		return spec, fmt.Errorf("it is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text.Decode(data)))
	// An edit that is not understood must not be left out silently.
	decoder.KnownFields(true)
	err = decoder.Decode(&spec)
	if errors.Is(err, io.EOF) {
		return spec, nil // An empty file has no devices.
	}
	if bad, ok := errors.AsType[*yaml.LoadError](err); ok {
		// The library's words for an unknown field name a type of Go's, which means nothing to an operator.
		unknown := regexp.MustCompile(`field (.*) not found in type .*`)
		return spec, fmt.Errorf("line %d: %s", bad.Mark.Line, unknown.ReplaceAllString(bad.Message, `unknown field "$1"`))
	}
	return spec, err
}

func checkEdits(edits specs.ContainerEdits) error {
	switch {
	case len(edits.NetDevices) > 0 || edits.IntelRdt != nil:
		return errors.New("asks for netDevices or intelRdt, which nodes cannot be given; remove them from a copy of the file")
	case slices.Contains(edits.DeviceNodes, nil) || slices.Contains(edits.Mounts, nil) || slices.Contains(edits.Hooks, nil):
		return errors.New("has an empty entry in deviceNodes, mounts or hooks; remove it")
	}
	for _, node := range edits.DeviceNodes {
		if strings.Trim(node.Permissions, "rwm") != "" {
			return fmt.Errorf("gives %s the permissions %q; use r, w and m", node.Path, node.Permissions)
		}
	}
	for _, hook := range edits.Hooks {
		if !slices.Contains(strings.Fields(hookNames), hook.HookName) {
			return fmt.Errorf("has a hook at %q, and only these can be run: %s", hook.HookName, hookNames)
		}
	}
	return nil
}

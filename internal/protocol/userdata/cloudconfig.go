package userdata

import (
	"fmt"
	"strconv"
	"strings"
)

// CloudConfig is the cloud-config that has an effect. A key with a mistake in
// it is left out whole.
type CloudConfig struct {
	// bootCommands and runCommands are scripts.
	bootCommands, runCommands []byte

	// DeferredFiles are written last, when their owners and the packages exist.
	Files, DeferredFiles []File

	Mounts   []FstabEntry
	Groups   []Group
	Users    []User
	SSHKeys  []string
	Packages []string
	Upgrade  bool
}

// Module is a part of cloud-config that Muster's own program carries out, as `muster agent cloud-config MODULE`.
type Module string

// The modules. Their names are those of their steps in the boot log.
const (
	ModuleFiles         Module = "write_files"
	ModuleMounts        Module = "mounts"
	ModuleUsers         Module = "users"
	ModulePackages      Module = "packages"
	ModuleDeferredFiles Module = "write_files_deferred"
)

// Modules returns those that have work to do, in cloud-init's order.
func (c CloudConfig) Modules() (all []Module) {
	add := func(m Module, hasWork bool) {
		if hasWork {
			all = append(all, m)
		}
	}
	add(ModuleFiles, len(c.Files) > 0)
	add(ModuleMounts, len(c.Mounts) > 0)
	add(ModuleUsers, len(c.Groups)+len(c.Users)+len(c.SSHKeys) > 0)
	add(ModulePackages, len(c.Packages) > 0 || c.Upgrade)
	add(ModuleDeferredFiles, len(c.DeferredFiles) > 0)
	return all
}

// keyReader reads the value of one key of cloud-config.
type keyReader struct {
	*report
	key string
	// room is how many more bytes gzip may yield.
	room *int
}

func readConfig(merged *value, report *report) (c CloudConfig) {
	room := maxExpandedBytes
	for _, f := range merged.fields {
		r := keyReader{report, f.key, &room}
		// A key is read into a copy, which is kept only if the key has no mistake.
		next, before := c, report.mistakes
		switch f.key {
		case "bootcmd":
			next.bootCommands = r.commands(f.value)
		case "runcmd":
			next.runCommands = r.commands(f.value)
		case "write_files":
			next.Files, next.DeferredFiles = r.files(f.value)
		case "mounts":
			next.Mounts = r.mounts(f.value)
		case "groups":
			next.Groups = r.groups(f.value)
		case "users":
			next.Users = r.users(f.value)
		case "ssh_authorized_keys":
			next.SSHKeys = r.lines(f.value, "a key")
		case "packages":
			next.Packages = r.packages(f.value)
		case "package_upgrade":
			next.Upgrade = r.truth(f.value, "it")
		case "package_update":
			r.truth(f.value, "it") // yum fetches its lists whenever it needs them
		default:
			report.notice(f.at, "the cloud-config key %q has no effect here; do its work in runcmd", f.key)
		}
		if report.mistakes == before {
			c = next
		}
	}
	return c
}

func (r keyReader) refuse(v *value, format string, args ...any) {
	r.fault(v.at, "%s does not run, as %s", r.key, fmt.Sprintf(format, args...))
}

func (r keyReader) passOver(f field) {
	r.notice(f.at, "%q in %s has no effect here", f.key, r.key)
}

func (r keyReader) list(v *value) []*value {
	if v.kind != list && v.kind != null {
		r.refuse(v, `it must be a list; start each item with "- "`)
	}
	return v.items
}

func (r keyReader) text(v *value, what string) string {
	if v.kind == list || v.kind == mapping {
		r.refuse(v, `%s must be text; put quotes round text that has ": " in it or starts with [ or {`, what)
	}
	return v.text
}

// line is text that goes in a line of a system file.
func (r keyReader) line(v *value, what string) string {
	text := strings.TrimSpace(r.text(v, what))
	if strings.ContainsAny(text, "\r\n\x00") {
		r.refuse(v, "%s must be one line", what)
	}
	return text
}

// lines takes one, or a list of them.
func (r keyReader) lines(v *value, what string) (all []string) {
	items := v.items
	if v.kind != list {
		items = []*value{v}
	}
	for _, item := range items {
		if text := r.line(item, what); text != "" {
			all = append(all, text)
		}
	}
	return all
}

func (r keyReader) truth(v *value, what string) bool {
	truth, ok := parseTruth(v.text)
	if !ok && v.kind != null {
		r.refuse(v, "%s must be true or false", what)
	}
	return truth
}

func parseTruth(text string) (truth, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

// commands returns one script, so a variable or a cd lasts, and a failure does
// not end it. cloud-init gives it to /bin/sh, which on Amazon Linux is bash.
func (r keyReader) commands(v *value) []byte {
	var lines []string
	for _, item := range r.list(v) {
		switch item.kind {
		case null:
		case list:
			var words []string
			for _, word := range item.items {
				words = append(words, "'"+strings.ReplaceAll(r.text(word, "an argument"), "'", `'\''`)+"'")
			}
			lines = append(lines, strings.Join(words, " "))
		default:
			if _, isTruth := parseTruth(item.text); isTruth && item.plain {
				r.notice(item.at, "YAML does not read %s as text, so AWS would run nothing in %s; put quotes round it", item.text, r.key)
			}
			lines = append(lines, r.text(item, "a command"))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return []byte("#!/bin/bash\n" + strings.Join(lines, "\n") + "\n")
}

func (r keyReader) packages(v *value) (names []string) {
	for _, item := range r.list(v) {
		switch {
		case item.kind == mapping:
			for _, manager := range item.fields {
				r.passOver(manager)
			}
		case item.kind == list && len(item.items) == 2:
			name := r.name(item.items[0], "a package")
			r.notice(item.at, "the version of the package %q has no effect here, as versions differ from Amazon Linux's", name)
			names = append(names, name)
		case item.kind == list && len(item.items) == 1:
			names = append(names, r.name(item.items[0], "a package"))
		case item.kind != null:
			names = append(names, r.name(item, "a package"))
		}
	}
	return names
}

// name is text that a program must not take for an option.
func (r keyReader) name(v *value, what string) string {
	name := r.line(v, what)
	if v.kind <= scalar && (name == "" || name[0] == '-') {
		r.refuse(v, "%s is no name for %s", strconv.Quote(name), what)
	}
	return name
}

package amazon

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/muster-hpc/muster/internal/lib/text"
)

const (
	procSys    = "/proc/sys/"
	sysctlConf = "/etc/sysctl.conf"
	// maxSysctlBytes bounds a file of settings, which may be a device by mistake.
	maxSysctlBytes = 1 << 20
	// A node sees no file at all for the host's network settings, nor for those
	// of a module that the host has not loaded.
	hiddenSysctls = "net sunrpc lnet lustre"
)

// setting is one assignment. Its key is a path below /proc/sys, and may be a pattern.
type setting struct {
	key, value string
	// mayFail is true of a line that starts with "-", and of the distribution's own defaults.
	mayFail bool
}

// sysctl applies the settings that are the node's own, and gives a notice for
// the host's. It leaves all reading to the real program.
func (s shim) sysctl(args []string) error {
	var spread []string // -p's value is optional, so it is read as a word
	for _, arg := range args {
		if file, attached := strings.CutPrefix(arg, "--load="); attached {
			spread = append(spread, "-p", file)
		} else if strings.HasPrefix(arg, "-p/") {
			spread = append(spread, "-p", arg[len("-p"):])
		} else {
			spread = append(spread, arg)
		}
	}
	a := parse(spread, "")
	assigns := slices.ContainsFunc(a.words, func(word string) bool { return strings.Contains(word, "=") })
	writes := assigns || a.has("-w --write -p -f --load --system")
	if !writes || !s.isRoot || len(a.besides("-w --write -p -f --load --system -q --quiet -e --ignore")) > 0 {
		return s.passOn(args)
	}
	settings, err := s.settingsOf(a)
	if err != nil {
		return err
	}
	if a.has("-q --quiet") {
		s.stdout = io.Discard
	}
	return s.applySettings(settings, a.has("-e --ignore"))
}

func (s shim) settingsOf(a arguments) ([]setting, error) {
	files := a.words
	switch {
	case a.has("--system"):
		files = s.systemFiles()
	case !a.has("-p -f --load"):
		return parseSettings("argument", a.words)
	case len(files) == 0 && s.disk.has(sysctlConf): // Debian has none
		files = []string{s.disk.at(sysctlConf)}
	}
	var all []setting
	for _, file := range files {
		saved, err := s.readSettings(file)
		if err != nil {
			return nil, err
		}
		// A mark can also be in the middle, where one file was appended to another.
		content := strings.ReplaceAll(text.UnixLines(text.Decode(saved)), "\ufeff", "")
		settings, err := parseSettings(file+", line", strings.Split(content, "\n"))
		if err != nil {
			return nil, err
		}
		for _, found := range settings {
			found.mayFail = found.mayFail || a.has("--system") && strings.HasPrefix(file, s.disk.at("/usr/lib"))
			all = append(all, found)
		}
	}
	return all, nil
}

// systemFiles follows sysctl.d(5): by name, with the first folder that has a name hiding the rest.
func (s shim) systemFiles() []string {
	byName := map[string]string{}
	for _, dir := range []string{"/usr/lib", "/usr/local/lib", "/run", "/etc"} {
		found, _ := filepath.Glob(s.disk.at(dir + "/sysctl.d/*.conf")) // the pattern is sound
		for _, file := range found {
			byName[filepath.Base(file)] = file
		}
	}
	var files []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		files = append(files, byName[name])
	}
	return slices.DeleteFunc(append(files, s.disk.at(sysctlConf)), func(file string) bool {
		_, err := os.Stat(file)
		return err != nil
	})
}

func (s shim) readSettings(path string) (string, error) {
	source := s.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	text, err := io.ReadAll(io.LimitReader(source, maxSysctlBytes+1))
	if len(text) > maxSysctlBytes {
		return "", fmt.Errorf("%s is over 1 MiB; give a file of KEY = VALUE lines", path)
	}
	return string(text), err
}

func parseSettings(where string, lines []string) ([]setting, error) {
	var settings []setting
	for i, line := range lines {
		line = strings.TrimSpace(line)
		line, mayFail := strings.CutPrefix(line, "-")
		key, value, assigns := strings.Cut(line, "=")
		if line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		key = strings.TrimSpace(key)
		if at := strings.IndexAny(key, "./"); at >= 0 && key[at] == '.' {
			key = swapSeparators(key)
		}
		if !assigns && !mayFail || !filepath.IsLocal(key) {
			return nil, fmt.Errorf("%s %d: %.80q must have the form KEY=VALUE; nothing was set", where, i+1, line)
		}
		settings = append(settings, setting{key, strings.TrimSpace(value), mayFail})
	}
	return settings, nil
}

// swapSeparators turns a dotted key into its path, and back.
func swapSeparators(key string) string { return strings.NewReplacer(".", "/", "/", ".").Replace(key) }

// expand replaces each pattern with the keys that it matches, but for those
// that have a line of their own. "-KEY" with no value is such a line, and sets nothing.
func (s shim) expand(settings []setting) []setting {
	var expanded []setting
	for _, given := range settings {
		if !strings.ContainsAny(given.key, "*?[") {
			if given.value != "" || !given.mayFail {
				expanded = append(expanded, given)
			}
			continue
		}
		matches, _ := filepath.Glob(s.disk.at(procSys + given.key)) // a malformed pattern matches nothing
		for _, match := range matches {
			key := strings.TrimPrefix(match, s.disk.at(procSys)+"/")
			if !slices.ContainsFunc(settings, func(other setting) bool { return other.key == key }) {
				expanded = append(expanded, setting{key, given.value, given.mayFail})
			}
		}
	}
	return expanded
}

func (s shim) applySettings(settings []setting, ignoreUnknown bool) error {
	var hosts []string
	var errs []error
	for _, given := range s.expand(settings) {
		name := swapSeparators(given.key)
		family, _, _ := strings.Cut(given.key, "/")
		err := writeText(s.disk.at(procSys+given.key), os.O_TRUNC, 0, given.value+"\n")
		unknown := errors.Is(err, fs.ErrNotExist)
		switch {
		case err == nil:
			s.say("%s = %s", name, given.value)
		case given.mayFail:
		case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS), unknown && among(family, hiddenSysctls):
			hosts = append(hosts, name)
		case unknown && ignoreUnknown:
		case unknown:
			errs = append(errs, fmt.Errorf("this kernel has no setting %s; correct the name or leave it out", name))
		default:
			errs = append(errs, fmt.Errorf("the kernel refused the value %.80q for %s: %w", given.value, name, err))
		}
	}
	if len(hosts) > 0 {
		s.tell("sysctl did not set %s: a node shares its host's kernel and has no such setting of its own. Set it on the host.",
			strings.Join(hosts, ", "))
	}
	return errors.Join(errs...)
}

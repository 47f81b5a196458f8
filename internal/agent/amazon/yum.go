package amazon

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
)

const (
	yumValueOptions = `-c -d -e -x --config --debuglevel --errorlevel --exclude --enablerepo --disablerepo --repo
		--setopt --releasever --color --installroot --downloaddir --add-repo`
	// yumOptions are honoured, or ask for what apt does anyway.
	yumOptions = `-y --assumeyes -q --quiet -v --verbose -d --debuglevel -e --errorlevel --color --installed
		--refresh --best --nobest --allowerasing --assumeno --downloadonly`
)

// yum is dnf too.
func (s shim) yum(args []string) error {
	a := parse(args, yumValueOptions)
	verb, names := a.verb()
	if verb == "group" && len(names) > 0 {
		verb, names = verb+names[0], names[1:]
	}
	switch {
	case a.has("--version"):
		s.say("Muster's %s, which fronts apt", s.name)
		return nil
	case a.has("--installroot"):
		return errors.New("--installroot is not supported, as this node runs Debian; use mmdebstrap")
	case verb == "groupinstall":
		for i, name := range names {
			names[i] = "@" + name
		}
		return s.install(a, names)
	case among(verb, "install localinstall"):
		return s.install(a, names)
	case among(verb, "remove erase"):
		return s.remove(a, names)
	case verb == "list" && a.has("--installed"):
		return s.listInstalled(names)
	case verb == "list" && len(names) > 0 && names[0] == "installed":
		return s.listInstalled(names[1:])
	case among(verb, "update upgrade update-minimal upgrade-minimal check-update"):
		// An upgrade could give one node another Slurm than its controller's.
		s.tell("`%s %s` did nothing: nodes keep the versions of their image. Build a new image to upgrade.", s.name, verb)
		return nil
	case among(verb, "clean makecache config-manager"):
		s.tell("`%s %s` did nothing: this node runs Debian and has no yum repositories.", s.name, verb)
		return nil
	}
	return fmt.Errorf("this node runs Debian, where %s knows install, groupinstall, remove and `list installed`, and not %.60q; use apt",
		s.name, strings.Join(a.words, " "))
}

func (s shim) extras(args []string) error {
	a := parse(args, "")
	verb, topics := a.verb()
	switch verb {
	case "install":
		for i, topic := range topics {
			topics[i], _, _ = strings.Cut(topic, "=") // a version of the topic, most often "latest"
			if topic != topics[i] && topic != topics[i]+"=latest" && topic != topics[i]+"=stable" {
				s.tell("amazon-linux-extras passed over the version in %s: Debian has only one.", topic)
			}
		}
		return s.install(a, topics)
	case "enable", "disable":
		s.tell("`amazon-linux-extras %s` did nothing: this node runs Debian, where every package is available.", verb)
		return nil
	}
	return errors.New("this node runs Debian, where amazon-linux-extras knows only install, enable and disable; use apt")
}

// install checks every name before it installs any, and uses the network only if one is missing.
func (s shim) install(a arguments, names []string) error {
	installed, err := s.beginChange(a, names)
	if err != nil {
		return err
	}
	var missing []string
	for _, name := range names {
		name = plainName(name)
		if strings.HasPrefix(name, "@") {
			name = strings.ToLower(strings.ReplaceAll(name, " ", "-"))
		}
		if among(name, builtIn) {
			s.tell("%s counts as installed: Muster does its work on this node.", name)
		}
		if installed.version(name) != "" {
			s.say("Package %s is already installed.", name)
			continue
		}
		packages, err := debianPackages(name)
		if err != nil {
			return err
		}
		missing = append(missing, packages...)
	}
	if len(missing) == 0 {
		return nil
	}
	list := strings.Join(missing, " ")
	s.tell("This node runs Debian, so %s asked apt for: %s.", s.name, list)
	// An image holds no package lists. By default apt would try for seconds, and then call a failure a warning.
	if s.run(io.Discard, "apt-get", "update", "-qq", "--error-on=any", "-o", "Acquire::Retries=1") != nil {
		return fmt.Errorf("cannot install %s: this node cannot read its package mirror, and none can under `--egress none`; "+
			"start Muster with `--egress nat`, or use an image from `muster image build --name NAME --package %s`",
			list, strings.Join(missing, " --package "))
	}
	if err := s.apt(a, "install", missing); err != nil {
		return fmt.Errorf("apt could not install %s (%w); if Debian has another name for a package, give that", list, err)
	}
	return nil
}

func (s shim) remove(a arguments, names []string) error {
	installed, err := s.beginChange(a, names)
	if err != nil {
		return err
	}
	var present []string
	for _, name := range names {
		name = plainName(name)
		switch {
		case among(name, builtIn):
			s.tell("%s was not removed: Muster does its work on this node.", name)
		case installed.version(name) == "":
			s.say("No match for argument: %s", name)
		case installed[name] != "":
			present = append(present, name)
		default:
			packages, _ := debianPackages(name) // it has a version, so it has these
			present = append(present, packages...)
		}
	}
	if len(present) == 0 {
		return nil
	}
	s.tell("This node runs Debian, so %s asked apt to remove: %s.", s.name, strings.Join(present, " "))
	return s.apt(a, "remove", present)
}

func (s shim) beginChange(a arguments, names []string) (inventory, error) {
	if len(names) == 0 {
		return nil, errors.New("name at least one package")
	}
	if !s.isRoot {
		return nil, errors.New("only root can change packages; use sudo")
	}
	if unused := a.besides(yumOptions); len(unused) > 0 {
		s.tell("These options of %s have no effect, as this node runs Debian: %s.", s.name, strings.Join(unused, " "))
	}
	return s.inventory()
}

func (s shim) apt(a arguments, verb string, packages []string) error {
	args := []string{
		"apt-get", verb, "--no-install-recommends",
		"-o", "Dpkg::Options::=--force-confold", // nobody is there to ask
		"-o", "DPkg::Lock::Timeout=300", // yum waits for its lock too
		"-o", "APT::Cmd::Pattern-Only=true", // or an unknown name with a "." would be a regular expression
	}
	for _, option := range [][2]string{
		{"-y --assumeyes", "--yes"}, {"-q --quiet", "--quiet"}, {"--assumeno", "--assume-no"}, {"--downloadonly", "--download-only"},
	} {
		if a.has(option[0]) {
			args = append(args, option[1])
		}
	}
	return s.run(s.stdout, append(args, packages...)...)
}

// listInstalled fails, as yum does, only if none of the patterns matches.
func (s shim) listInstalled(patterns []string) error {
	installed, err := s.inventory()
	if err != nil {
		return err
	}
	names := installed.matching(patterns)
	if len(names) == 0 {
		return errors.New("no matching packages to list")
	}
	s.say("Installed Packages")
	for _, name := range names {
		s.say("%-40s %-30s @System", name+".noarch", installed.version(name))
	}
	return nil
}

// matching returns, in order, the installed packages that shell patterns name. With none it returns all.
func (i inventory) matching(patterns []string) []string {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(i)), func(name string) bool {
		return len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := path.Match(pattern, name) // a malformed pattern matches nothing
			return matches
		})
	})
	for _, pattern := range patterns {
		if name := plainName(pattern); i.version(name) != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// rpm answers the queries that scripts make before they install.
func (s shim) rpm(args []string) error {
	a := parse(args, "")
	if a.has("--import") {
		s.tell("`rpm --import` did nothing: this node runs Debian and has no yum repositories.")
		return nil
	}
	if !a.has("-q --query") || len(a.besides("-q --query -a --all --quiet")) > 0 || len(a.words) == 0 && !a.has("-a --all") {
		return errors.New("this node runs Debian, where rpm knows only `-q NAME...` and `-qa`; use dpkg")
	}
	installed, err := s.inventory()
	if err != nil {
		return err
	}
	if a.has("--quiet") {
		s.stdout = io.Discard
	}
	names := a.words
	if a.has("-a --all") {
		names = installed.matching(names)
	}
	for _, name := range names {
		if version := installed.version(plainName(name)); version != "" {
			s.say("%s-%s.noarch", plainName(name), version)
		} else {
			s.say("package %s is not installed", name)
			err = exitStatus(1)
		}
	}
	return err
}

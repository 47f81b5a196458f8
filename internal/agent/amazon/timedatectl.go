package amazon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	zoneDir = "/usr/share/zoneinfo/"
	// zoneLink leads to the machine's zone in zoneDir.
	zoneLink = "/etc/localtime"
	// zoneNameFile is on older Debian and Ubuntu, where Java and Python prefer it to zoneLink.
	zoneNameFile = "/etc/timezone"

	timeLayout = "Mon 2006-01-02 15:04:05 MST"
)

// timedatectl does the work on time zones itself even under systemd, as boot scripts may run before D-Bus is up.
func (s shim) timedatectl(args []string) error {
	a := parse(args, "-p -P --property")
	verb, words := a.verb()
	const known = "-p -P --property --value -a --all --no-pager --no-ask-password"
	switch {
	case len(a.besides(known)) > 0:
		return s.passOn(args)
	case verb == "set-timezone" && len(words) == 1:
		return s.setZone(words[0])
	case verb == "set-timezone":
		return errors.New("set-timezone takes one zone, such as Europe/London")
	case among(verb, "status show list-timezones") && len(words) > 0:
		return fmt.Errorf("%s takes no arguments", verb)
	case verb == "" || verb == "status":
		return s.timeStatus()
	case verb == "show":
		return s.showTime(a)
	case verb == "list-timezones":
		return s.listZones()
	case s.disk.has("/run/systemd/system"):
		return s.passOn(args)
	}
	return fmt.Errorf("cannot %.100q: a node has its host's clock, so timedatectl knows only status, show, list-timezones and set-timezone", verb)
}

func (s shim) setZone(name string) error {
	if _, err := s.loadZone(name); err != nil {
		return err
	}
	if !s.isRoot {
		return errors.New("only root can set the time zone; use sudo, or set TZ for one command")
	}
	// The link is replaced in one step, so that no program finds it missing and takes that for UTC.
	fresh := s.disk.at(fmt.Sprintf("%s.%d", zoneLink, os.Getpid()))
	if err := os.Symlink(".."+zoneDir+name, fresh); err != nil {
		return err
	}
	if err := os.Rename(fresh, s.disk.at(zoneLink)); err != nil {
		return errors.Join(err, os.Remove(fresh))
	}
	if !s.disk.has(zoneNameFile) {
		return nil
	}
	return os.WriteFile(s.disk.at(zoneNameFile), []byte(name+"\n"), 0o644)
}

func (s shim) loadZone(name string) (*time.Location, error) {
	unknown := fmt.Errorf("this image has no time zone %.80q; `timedatectl list-timezones` shows those that it has", name)
	if !fs.ValidPath(name) || name == "localtime" { // That one is a link back to zoneLink.
		return nil, unknown
	}
	data, err := os.ReadFile(s.disk.at(zoneDir + name))
	if err != nil {
		return nil, unknown
	}
	zone, err := time.LoadLocationFromTZData(name, data)
	if err != nil {
		return nil, unknown
	}
	return zone, nil
}

// machineTime is the present in the machine's zone, whatever the caller's TZ says.
func (s shim) machineTime() (time.Time, error) {
	data, err := os.ReadFile(s.disk.at(zoneLink))
	if errors.Is(err, fs.ErrNotExist) {
		return time.Now().UTC(), nil
	}
	if err != nil {
		return time.Time{}, err
	}
	target, _ := os.Readlink(s.disk.at(zoneLink)) // A script may have copied the zone's file, which loses its name.
	_, name, isNamed := strings.Cut(target, zoneDir)
	if !isNamed {
		name = "n/a"
	}
	zone, err := time.LoadLocationFromTZData(name, data)
	if err != nil {
		return time.Time{}, fmt.Errorf("read %s: %w", zoneLink, err)
	}
	return time.Now().In(zone), nil
}

// timeStatus has systemd's layout, which scripts pick apart.
func (s shim) timeStatus() error {
	now, err := s.machineTime()
	if err != nil {
		return err
	}
	for _, line := range [][2]string{
		{"Local time", now.Format(timeLayout)},
		{"Universal time", now.UTC().Format(timeLayout)},
		{"RTC time", "n/a"},
		{"Time zone", now.Location().String() + now.Format(" (MST, -0700)")},
		{"NTP service", "n/a"},
		{"RTC in local TZ", "no"},
	} {
		s.say("%25s: %s", line[0], line[1])
	}
	return nil
}

func (s shim) showTime(a arguments) error {
	now, err := s.machineTime()
	if err != nil {
		return err
	}
	names := []string{"Timezone", "LocalRTC", "CanNTP", "NTP", "TimeUSec"}
	values := map[string]string{
		"Timezone": now.Location().String(), "LocalRTC": "no", "CanNTP": "no", "NTP": "no", "TimeUSec": now.Format(timeLayout),
	}
	wanted := names
	if len(a.values) > 0 {
		wanted = strings.Split(strings.Join(a.values, ","), ",")
	}
	for _, name := range wanted {
		value, isKnown := values[name]
		switch {
		case !isKnown:
			return fmt.Errorf("a node has no property %.80q; it has %s", name, strings.Join(names, ", "))
		case a.has("--value -P"):
			s.say("%s", value)
		default:
			s.say("%s=%s", name, value)
		}
	}
	return nil
}

// listZones reads the source of the zones' files, where "Z NAME ..." is a zone and "L ZONE NAME" another name for one.
func (s shim) listZones() error {
	source, err := os.ReadFile(s.disk.at(zoneDir + "tzdata.zi"))
	if err != nil {
		return fmt.Errorf("the image has no list of time zones; add it with `muster image build --package tzdata`: %w", err)
	}
	var names []string
	for line := range strings.Lines(string(source)) {
		switch fields := strings.Fields(line); {
		case len(fields) >= 2 && fields[0] == "Z":
			names = append(names, fields[1])
		case len(fields) >= 3 && fields[0] == "L":
			names = append(names, fields[2])
		}
	}
	slices.Sort(names)
	for _, name := range names {
		if s.disk.has(zoneDir + name) { // Debian has the old names in a package of their own.
			s.say("%s", name)
		}
	}
	return nil
}

package amazon

import (
	"strings"
	"testing"
)

// zoneFile is the smallest file of a zone, which is always nine hours ahead and is called JST.
var zoneFile = "TZif" + strings.Repeat("\x00", 32) + "\x00\x00\x00\x01\x00\x00\x00\x04" + "\x00\x00\x7e\x90\x00\x00" + "JST\x00"

func machineWithZones(t *testing.T) machine {
	return machine{disk: diskWith(t, zoneDir+"Asia/Tokyo", zoneFile, zoneDir+"Japan", zoneFile, zoneDir+"localtime", zoneFile,
		zoneDir+"tzdata.zi", "# version\nL Asia/Tokyo Japan\nZ Asia/Tokyo 9:18:59 - LMT\nL Asia/Seoul ROK\n",
		zoneNameFile, "Etc/UTC\n", "/usr/bin/timedatectl", "")}
}

func TestTheZoneThatIsSetIsShown(t *testing.T) {
	m := machineWithZones(t)
	m.expect(t, "timedatectl", "Time zone: UTC (UTC, +0000)")
	m.expect(t, "timedatectl set-timezone Japan")
	m.expect(t, "timedatectl --no-ask-password set-timezone Asia/Tokyo")
	equal(t, "the link", m.disk.target(zoneLink), "../usr/share/zoneinfo/Asia/Tokyo")
	equal(t, "the name's file", m.disk.read(zoneNameFile), "Asia/Tokyo\n")

	m.expect(t, "timedatectl status", " Time zone: Asia/Tokyo (JST, +0900)\n")
	m.expect(t, "timedatectl show", "Timezone=Asia/Tokyo\nLocalRTC=no\n")
	for _, options := range []string{"-p Timezone --value", "--value --property=Timezone", "--property Timezone --value", "-PTimezone"} {
		equal(t, options, m.try("timedatectl show "+options), "Asia/Tokyo\n")
	}
	equal(t, "two properties", m.try("timedatectl show -p Timezone,NTP"), "Timezone=Asia/Tokyo\nNTP=no\n")
	equal(t, "the list", m.try("timedatectl list-timezones --no-pager"), "Asia/Tokyo\nJapan\n")
}

func TestABadRequestLeavesTheZone(t *testing.T) {
	m := machineWithZones(t)
	for _, name := range []string{"Mars/Olympus", "Asia", "tzdata.zi", "localtime", "../zoneinfo/Japan", "/Japan"} {
		m.expect(t, "timedatectl set-timezone "+name, "failed: this image has no time zone", "list-timezones")
	}
	m.expect(t, "timedatectl set-timezone", "failed: set-timezone takes one zone")
	m.expect(t, "timedatectl show -p Colour", `failed: a node has no property "Colour"`)
	m.expect(t, "timedatectl set-ntp true", "failed:", "its host's clock")
	m.notRoot = true
	m.expect(t, "timedatectl set-timezone Japan", "failed: only root")
	equal(t, "the link", m.disk.target(zoneLink), "")
}

func TestSystemdGetsWhatIsNotAboutZones(t *testing.T) {
	m := machine{disk: diskWith(t, "/usr/bin/timedatectl", "", "/run/systemd/system/unit", "")}
	m.expect(t, "timedatectl set-ntp true", "ran: /usr/bin/timedatectl set-ntp true")
}

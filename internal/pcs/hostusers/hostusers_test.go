package hostusers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"

// fakeHost lists no accounts, as SSSD does not, and answers by name or by id.
type fakeHost struct {
	databases map[string][]string
	err       error
}

func (h *fakeHost) lookUp(_ context.Context, database string, keys ...string) (lines []string, _ error) {
	for _, line := range h.databases[database] {
		fields := strings.FieldsFunc(line, func(r rune) bool { return r == ':' || r == ' ' && database == "initgroups" })
		if slices.Contains(keys, fields[0]) || database == "group" && slices.Contains(keys, fields[2]) {
			lines = append(lines, line)
		}
	}
	return lines, h.err
}

func (h *fakeHost) authorisedKeys(context.Context, person) (string, error) {
	return "# a comment\r\na private note\n" + publicKey + "\r\n", nil
}

func newFakeHost() *fakeHost {
	return &fakeHost{databases: map[string][]string{
		"group": {"hpc:x:3000:ada,bob,git,gone,old,sys1,x@y,twin,ghost", "domain users:x:3001:", "wheel:x:3002:ada", "sudo:x:27:ada", "admins:x:3003:bob"},
		"passwd": {
			"ada:x:2001:3001::/srv/homes/staff/ada:/bin/zsh", "bob:x:2002:100::/elsewhere/bob:", "gone:x:2003:3001::/srv/homes/gone:/bin/bash",
			"git:x:2004:3001::/srv/git:/usr/bin/git-shell", "old:x:2005:3001::/srv/homes/old:/bin/bash", "sys1:x:999:3001::/:/bin/bash",
			"x@y:x:2006:3001::/srv/homes/x:/bin/bash", "twin:x:2500:3001::/srv/homes/twin:/bin/bash",
		},
		"initgroups": {"ada      27 3002"},
		"shadow":     {"old:*:1:0:99999:7::2:", "ada:*:1:0:99999:7:::"},
	}}
}

var labSettings = Settings{
	Group: "hpc", SudoGroup: "admins", Home: "/srv/homes",
	Declared: link.Accounts{Users: []link.User{{Name: "app", UID: 2500, GID: 2500, Shell: "/bin/sh"}}},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openStore(t *testing.T, path string) *store.DB {
	db := must(store.Open(t.Context(), path))
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func describe(s *Site) string {
	var text strings.Builder
	for _, u := range s.Roster().Accounts.Users {
		fmt.Fprintln(&text, u.Name, u.UID, u.GID, u.Shell, u.Groups, u.HostHome, len(u.HomeKeys))
	}
	return text.String() + strings.Join(s.Notices("us-east-1", "lab", true), "\n")
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

var quiet = slog.New(slog.DiscardHandler)

func TestOnlyOrdinaryPeopleGetAccounts(t *testing.T) {
	s := must(open(t.Context(), openStore(t, filepath.Join(t.TempDir(), "state.db")), labSettings, newFakeHost(), quiet))
	wantIn(t, describe(s), `app 2500 2500 /bin/sh [] /home/app 0
ada 2001 3001 /bin/bash [group-3002] /home/staff/ada 1
bob 2002 100 /bin/bash [wheel]  1
gone 2003 3001 /bin/bash [] /home/gone 1
These`, "no ordinary login: git.", "expired: old.", "the system's: sys1.", "- and _: x@y.", "their id: twin.", "does not know them: ghost.")
	if got := fmt.Sprint(s.Roster().Accounts.Groups); got != "[{group-3001 3001} {group-3002 3002}]" {
		t.Errorf("the groups are %s", got)
	}
}

func TestASilentDirectoryRemovesNobody(t *testing.T) {
	host, db := newFakeHost(), openStore(t, filepath.Join(t.TempDir(), "state.db"))
	s := must(open(t.Context(), db, labSettings, host, quiet))
	first := s.Roster()
	if err := s.refresh(t.Context()); err != nil || s.Roster().Since != first.Since {
		t.Errorf("an unchanged host gave new accounts, or the error %v", err)
	}

	host.databases["passwd"] = slices.Delete(host.databases["passwd"], 2, 3)
	if err := s.refresh(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantIn(t, describe(s), "gone 2003 3001 /usr/sbin/nologin [] /home/gone 0", "no longer knows them: gone.")
	select {
	case <-first.Changed:
	default:
		t.Error("the change was not announced")
	}

	host.err = errors.New("timed out")
	wantIn(t, describe(must(open(t.Context(), db, labSettings, host, quiet))), "ada 2001", "as they were last read: timed out")
	other := labSettings
	other.Group = "another"
	if _, err := open(t.Context(), db, other, host, quiet); err == nil {
		t.Error("a group that was never read was accepted")
	}
}

func TestHostKeysGoWithTheDatabase(t *testing.T) {
	lab, other := Port{"us-east-1", "lab", "0.0.0.0:2222"}, Port{"us-east-1", "other", "0.0.0.0:2223"}
	dir := t.TempDir()
	fingerprint := func(file string, port Port) string {
		db := must(store.Open(t.Context(), filepath.Join(dir, file)))
		defer db.Close()
		return must(must(open(t.Context(), db, Settings{}, nil, quiet)).fingerprint(port))
	}
	first := fingerprint("state.db", lab)
	if err := os.WriteFile(filepath.Join(dir, "copy.db"), must(os.ReadFile(filepath.Join(dir, "state.db"))), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := fingerprint("copy.db", lab); got != first {
		t.Errorf("a copy of the database gives %s, want %s", got, first)
	}
	if fingerprint("state.db", other) == first || fingerprint("new.db", lab) == first {
		t.Error("another cluster or another installation has the same key")
	}
}

func TestAProviderThatCannotPublishGivesANotice(t *testing.T) {
	s := &Site{settings: Settings{Home: "/home", Ports: []Port{{"us-east-1", "lab", "0.0.0.0:2222"}}}}
	wantIn(t, strings.Join(s.Notices("us-east-1", "lab", false), "\n"), "cannot publish 0.0.0.0:2222", "host.home has no effect")
}

func TestSudoEndsWithItsGroup(t *testing.T) {
	host, db := newFakeHost(), openStore(t, filepath.Join(t.TempDir(), "state.db"))
	s := must(open(t.Context(), db, labSettings, host, quiet))

	other := labSettings
	other.SudoGroup = ""
	wantIn(t, describe(must(open(t.Context(), db, other, &fakeHost{err: errors.New("timed out")}, quiet))), "bob 2002 100 /bin/bash []")

	host.databases["group"] = []string{"hpc:x:3000:bob"}
	if err := s.refresh(t.Context()); err != nil || strings.Contains(describe(s), "ada") {
		t.Errorf("got the error %v, and:\n%s", err, describe(s))
	}
	wantIn(t, describe(s), "bob 2002 100 /bin/bash []", `knows no group "admins"`)
}

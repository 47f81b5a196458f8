package systemd

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSetupOverridesWhatAnImageEnables(t *testing.T) {
	root := t.TempDir()
	at := func(path string) string { return filepath.Join(root, path) }
	must(t, replaceFile(at("victim"), "kept", 0o644))
	must(t, replaceLink(at("victim"), at(controlDir+"/slurmd.service")))
	must(t, replaceFile(at("etc/machine-id"), "the image's\n", 0o444))
	for _, unit := range []string{"slurmctld.service", "ssh.service", "mine.service"} {
		must(t, replaceLink("/usr/lib/systemd/system/"+unit, at(adminDir+"/multi-user.target.wants/"+unit)))
	}

	must(t, setup{
		command: []string{"/bin/muster", "agent"}, daemons: []string{"slurmd", "sshd"},
		mounts:    []string{"/", "/proc/bus", "/home", "/run/my-fs", "/" + strings.Repeat("long/", 60)},
		openFiles: unix.Rlimit{Cur: 1024, Max: 4096}, lockedMemory: unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY},
	}.write(root))

	for path, want := range map[string]string{
		"victim": "kept",
		controlDir + "/multi-user.target.wants/" + agentUnit: "LimitNOFILE=1024:4096\nLimitMEMLOCK=infinity:infinity\n",
		controlDir + "/slurmd.service":                       "ExecStop=/bin/muster agent systemd stop slurmd\n",
		controlDir + "/ssh.service":                          "ExecStop=/bin/muster agent systemd stop sshd\n",
	} {
		if text, err := os.ReadFile(at(path)); !strings.Contains(string(text), want) {
			t.Errorf("%s holds %q (%v), want %q in it", path, text, err, want)
		}
	}
	if id, err := os.ReadFile(at("etc/machine-id")); len(id) != 33 {
		t.Errorf("the machine id is %q (%v)", id, err)
	}
	for pattern, want := range map[string][]string{
		adminDir + "/*.wants/*": {"mine.service"},
		controlDir + "/*.mount": {"home.mount", `run-my\x2dfs.mount`},
	} {
		found, err := filepath.Glob(at(pattern))
		must(t, err)
		if !slices.EqualFunc(found, want, func(path, name string) bool { return filepath.Base(path) == name }) {
			t.Errorf("%s is %q, want %q", pattern, found, want)
		}
	}
}

func TestMountsAreNamedAsSystemdNamesThem(t *testing.T) {
	for path, want := range map[string]string{"/.a/b.c": `\x2ea-b.c.mount`, `/my d\é_1`: `my\x20d\x5c\xc3\xa9_1.mount`} {
		if got := mountUnit(path); got != want {
			t.Errorf("mountUnit(%q) = %q, want %q", path, got, want)
		}
	}
}

func TestExitCode(t *testing.T) {
	for status, want := range map[string]int{"0\n": 0, "7\n": 7, "KILL\n": 137, "SEGV\n": 139, "\n": 1} {
		if got := exitCode(status); got != want {
			t.Errorf("exitCode(%q) = %d, want %d", status, got, want)
		}
	}
}

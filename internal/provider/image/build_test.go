package image

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

// TestMain lets a test run a build in a process that it can signal.
func TestMain(m *testing.M) {
	cache := os.Getenv("IMAGE_TEST_CACHE")
	if cache == "" {
		os.Exit(m.Run())
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt)
	s, err := Open(cache)
	if err == nil {
		_, err = s.Build(ctx, BuildOptions{Name: "slow", Script: os.Args[1]}, nil)
	}
	fmt.Println(err)
	os.Exit(1)
}

func TestBuildKeepsAScriptsChanges(t *testing.T) {
	s := storeWithStock(t)
	// As Notepad saves it: a byte-order mark, CRLF and no shebang.
	script := "\ufeff" + strings.Join([]string{
		"read -r _ host _ </proc/self/uid_map",
		"[[ $UID == 0 ]] && echo $host >/opt/root-id",
		"install -o ec2-user -m 4755 /dev/null /opt/tool",
		"rm /usr/bin/jq",
		"rm -r /etc/skel; mkdir /etc/skel; touch /etc/skel/new",
		"mv /etc/ssh /etc/ssh-moved",
		"touch /tmp/scratch /home/hidden",
	}, "\r\n")
	var progress strings.Builder
	first, err := s.Build(t.Context(), BuildOptions{Name: "first", Script: writeScript(t, script)}, &progress)
	must(t, err)
	if !strings.HasPrefix(first.SlurmVersion, "24.11.") || !strings.Contains(progress.String(), "under /home have no effect") {
		t.Errorf("got %+v after:\n%s", first, &progress)
	}

	// The second build sees the first's layer as a node would.
	_, err = s.Build(t.Context(), BuildOptions{Name: "second", From: first.ID, Script: writeScript(t, `#!/usr/bin/python3
import os
seen = [os.path.exists(p) for p in ("/usr/bin/jq", "/etc/ssh", "/tmp/scratch", "/etc/ssh-moved/sshd_config")]
tool = os.stat("/opt/tool")
print(open("/opt/root-id").read().strip(), seen, os.listdir("/etc/skel"), tool.st_uid, oct(tool.st_mode), file=open("/opt/seen", "w"))
`)}, nil)
	must(t, err)
	layers, _ := startNode(t, s, "second")
	want := fmt.Sprintf("%d [False, False, False, True] ['new'] 1000 0o104755\n", idmap.HostBase)
	if got := readText(t, layers[0], "opt/seen"); got != want || len(layers) != stockLayers+2 {
		t.Errorf("saw %q in %d layers, want %q in two over the stock ones", got, len(layers), want)
	}
	wantEntries(t, s.path(workDir), 0)
	wantEntries(t, s.path(logsDir), 0)
}

func TestFailedBuildLeavesOnlyItsLog(t *testing.T) {
	s := storeWithStock(t)
	for script, want := range map[string][]string{
		"printf '\\033[31mno licence\\n' >/dev/stderr\n(exit 3)\ntrue": {"setup.sh failed", "exit status 3", "  no licence", "broken.log"},
		"#!/usr/bin/absent\n":  {"setup.sh failed"},
		"rm /usr/sbin/slurmd*": {"slurmd: command not found"},
	} {
		_, err := s.Build(t.Context(), BuildOptions{Name: "broken", Script: writeScript(t, script)}, nil)
		wantError(t, err, want...)
	}
	wantNames(t, s, DefaultName)
	wantEntries(t, s.path(workDir), 0)
	wantEntries(t, s.path(layersDir), stockLayers)
	wantEntries(t, s.path(logsDir), 1)
}

func TestInterruptedBuild(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(sig.String(), func(t *testing.T) {
			s := storeWithStock(t)
			marker := fmt.Sprintf("muster-test-%d-%d", os.Getpid(), sig)
			build := exec.CommandContext(t.Context(), os.Args[0], writeScript(t, "setsid bash -c 'exec -a "+marker+" sleep 600' &\nwait"))
			build.Env = append(os.Environ(), "IMAGE_TEST_CACHE="+filepath.Dir(s.dir))
			must(t, build.Start())
			waitFor(t, "the script runs", func() bool { return running(marker) })
			workspaces, err := os.ReadDir(s.path(workDir))
			must(t, err)
			group := (&workspace{dir: workspaces[0].Name()}).containerName()
			cgroups := func() []string {
				v1, _ := filepath.Glob("/sys/fs/cgroup/*/" + group)
				v2, _ := filepath.Glob("/sys/fs/cgroup/" + group)
				return append(v1, v2...)
			}

			addTiny(t, s, "meanwhile", "", "1")
			wantEntries(t, s.path(workDir), 1)
			wantError(t, s.Remove(DefaultName, nil), "in use")
			if len(cgroups()) == 0 {
				t.Error("the build has no cgroup")
			}

			must(t, build.Process.Signal(sig))
			if build.Wait() == nil {
				t.Error("the build succeeded")
			}
			waitFor(t, "the script has ended", func() bool { return !running(marker) })
			wantNames(t, s, "default meanwhile")
			if sig == syscall.SIGINT {
				wantEntries(t, s.path(workDir), 0)
			}

			_, err = s.Build(t.Context(), BuildOptions{Name: "slow", Script: writeScript(t, "true")}, nil)
			must(t, err)
			wantEntries(t, s.path(workDir), 0)
			if left := cgroups(); len(left) > 0 || strings.Contains(readText(t, "/proc/self/mountinfo"), "/run/bundle") {
				t.Errorf("left a mount, or the cgroups %v", left)
			}
		})
	}
}

func running(name string) bool {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if cmdline, _ := os.ReadFile(file); strings.HasPrefix(string(cmdline), name+"\x00") {
			return true
		}
	}
	return false
}

func TestStockBuildRefusesAnUnsignedMirror(t *testing.T) {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/Release") {
			http.NotFound(w, r)
			return
		}
		_, _ = fmt.Fprint(w, "Codename: trixie\nComponents: main\n")
	}))
	defer mirror.Close()
	t.Setenv(mirrorVariable, mirror.URL)
	t.Setenv("no_proxy", "127.0.0.1")

	s := newStore(t)
	_, err := s.EnsureDefault(t.Context(), nil)
	wantError(t, err, "mmdebstrap failed", "is not signed", "default.log", mirrorVariable)
	wantNames(t, s, "")
	wantEntries(t, s.path(workDir), 0)
}

func TestStockImageHasItsUserAndNoIdentity(t *testing.T) {
	layers, _ := startNode(t, storeWithStock(t), DefaultID)
	for _, pattern := range []string{"etc/ssh/ssh_host_*", "etc/munge/*", "etc/slurm/*", "etc/apt/apt.conf.d/*mmdebstrap*", "home/*"} {
		for _, layer := range layers {
			if found, _ := filepath.Glob(filepath.Join(layer, pattern)); len(found) > 0 {
				t.Errorf("found %v", found)
			}
		}
	}
	for file, want := range map[string]string{"etc/machine-id": "", "etc/resolv.conf": "", "etc/hostname": "localhost\n"} {
		if got := readLayered(t, layers, file); got != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
	if passwd := readLayered(t, layers, "etc/passwd"); !strings.Contains(passwd, "ec2-user:x:1000:1000::/home/ec2-user:/bin/bash") {
		t.Errorf("the users are:\n%s", passwd)
	}
	_, wheel, found := strings.Cut(readLayered(t, layers, "etc/group"), "\nwheel:")
	if line, _, _ := strings.Cut(wheel, "\n"); !found || !strings.HasSuffix(line, ":") {
		t.Errorf("the group wheel is %q, want it to have no members", line)
	}
}

package agent

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/bootlog/bootlogtest"
	"github.com/muster-hpc/muster/internal/agent/lifecycle"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/userdata/sample"
)

// testInstance is a nodeSystem that only notes in the boot log what it is asked, so that the log shows the whole order.
// User data and scripts are real processes, on a disk that is a temporary folder.
type testInstance struct {
	t    *testing.T
	root string
	boot link.Boot
	// failing names the call that fails.
	failing string
	fstab   []string

	node *node
	log  *bootlogtest.Reader
	// slurmdEnded returns nil for as long as slurmd would run.
	slurmdEnded func() error
}

func (i *testInstance) call(name string) error {
	i.node.bootLog.Info("%s", name)
	if name == i.failing {
		return errors.New("it broke")
	}
	return nil
}

func (i *testInstance) remountCommand() []string           { return i.fstab }
func (i *testInstance) openSSH(context.Context)            { _ = i.call("ssh") }
func (i *testInstance) makeHomes() error                   { return i.call("homes") }
func (i *testInstance) awaitSlurmCommands(context.Context) { _ = i.call("await") }

func (i *testInstance) sharedMounts() ([]link.SharedMount, error) {
	return []link.SharedMount{{FileSystemID: "fs-1", Target: "/shared"}}, nil
}

func (i *testInstance) register(context.Context) (registration, error) {
	return registration{}, i.call("register")
}

func (i *testInstance) configureSlurm(registration) (link.Daemon, error) {
	return link.Daemon{}, i.call("configure")
}

func (i *testInstance) keepSlurm(ctx context.Context, _ link.Daemon) error {
	i.slurmdEnded = ctx.Err
	return i.call("slurmd")
}

func shellScript(name, commands string) link.Script {
	return link.Script{Name: name, Content: []byte("#!/bin/sh\n" + commands + "\n")}
}

// newTestInstance has a step of every kind.
func newTestInstance(t *testing.T) *testInstance {
	const script = "#!/bin/sh\n"
	always := shellScript("always", "")
	always.Execution = link.EveryBoot
	return &testInstance{t: t, root: t.TempDir(), boot: link.Boot{InstanceID: "i-1", Region: "us-east-1", Node: link.Node{
		UserData: []byte(sample.Multipart(
			"text/x-shellscript", script, "text/x-shellscript-per-boot", script,
			"text/cloud-config", "runcmd: [exit 0]\nbootcmd: [exit 0]", "text/cloud-boothook", script)),
		Lifecycle: link.Lifecycle{Bootstrapped: []link.Script{shellScript("early", "")}, Ready: []link.Script{shellScript("late", ""), always}},
		Scripts:   link.ScriptSettings{Timeout: time.Minute},
	}}}
}

// start begins a boot, as a new agent does on the instance's disk.
func (i *testInstance) start() {
	var err error
	steps := &lifecycle.Runner{Root: i.root, Boot: i.boot, Env: []string{"PATH=" + os.Getenv("PATH")}, Children: children()}
	i.node, err = openNode(steps, i)
	if err != nil {
		i.t.Fatal(err)
	}
	i.log = bootlogtest.Follow(i.t, i.node.bootLog)
	i.node.start(i.t.Context())
}

// until returns the steps and calls up to an entry of one of the kinds, and that entry.
func (i *testInstance) until(kinds ...link.EntryKind) (order string, last link.Entry) {
	var names []string
	for _, last = range i.log.Until(func(e link.Entry) bool { return slices.Contains(kinds, e.Kind) }) {
		switch last.Kind {
		case link.EntryStart:
			names = append(names, last.Name)
		case link.EntryInfo:
			names = append(names, last.Text)
		}
	}
	return strings.Join(names, ", "), last
}

func (i *testInstance) awaitBoot() (order string, outcome link.Entry) {
	order, outcome = i.until(link.EntryBooted, link.EntryFailed)
	<-i.node.bootOver
	return order, outcome
}

// shutdownScript serves a script as the object store would.
func (i *testInstance) shutdownScript(commands string) link.Shutdown {
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "#!/bin/sh\n"+commands+"\n")
	}))
	i.t.Cleanup(store.Close)
	i.boot.Endpoint = store.URL
	return link.Shutdown{Location: "s3://bucket/down.sh", Timeout: time.Minute}
}

const (
	upToRegister  = "first boot, boothook part-004, bootcmd, runcmd, ssh, register"
	upToConfigure = upToRegister + ", per-boot part-002, script part-001, configure"
	upToSlurmd    = upToConfigure + ", early, homes, slurmd"
	wholeBoot     = upToSlurmd + ", await, late, always"
)

func TestTheOrderOfABootAndOfAReboot(t *testing.T) {
	i := newTestInstance(t)
	i.start()
	order, outcome := i.awaitBoot()
	if order != wholeBoot || outcome.Kind != link.EntryBooted || len(outcome.Notices) > 0 || len(outcome.Mounts) != 1 {
		t.Errorf("the first boot ran %s and ended with %+v\nwant %s", order, outcome, wholeBoot)
	}

	i.fstab = []string{"/bin/sh", "-c", ":"}
	i.start()
	i.until(link.EntryBooted) // The boot log still has the first.
	const want = "reboot, fstab, boothook part-004, bootcmd, ssh, register, per-boot part-002, configure, homes, slurmd, await, always"
	if order, outcome := i.awaitBoot(); order != want || outcome.Kind != link.EntryBooted {
		t.Errorf("the reboot ran %s and ended with %+v\nwant %s", order, outcome, want)
	}
}

func TestAFailedBootStopsThereAndSaysWhy(t *testing.T) {
	page := link.Script{Name: "page", Content: []byte("<html>")}
	for name, c := range map[string]struct {
		harm             func(*testInstance)
		order, step, why string
	}{
		"registration": {func(i *testInstance) { i.failing = "register" }, upToRegister, "", "cannot register with the cluster: it broke"},
		"Slurm's key":  {func(i *testInstance) { i.failing = "configure" }, upToConfigure, "", "cannot configure Slurm: it broke"},
		"slurmd":       {func(i *testInstance) { i.failing = "slurmd" }, upToSlurmd, "", "it broke"},
		"a script before slurmd": {
			func(i *testInstance) { i.boot.Node.Lifecycle.Bootstrapped[0] = shellScript("early", "exit 3") },
			upToConfigure + ", early", "nodeBootstrapped/early", "exited with code 3",
		},
		"a script after slurmd": {
			func(i *testInstance) { i.boot.Node.Lifecycle.Ready[0] = shellScript("late", "exit 4") },
			upToSlurmd + ", await, late", "nodeReady/late", "exited with code 4",
		},
		"a later script that cannot be had keeps slurmd from starting": {
			func(i *testInstance) { i.boot.Node.Lifecycle.Ready[1] = page },
			upToConfigure + ", early", "nodeReady/page", "not a script",
		},
	} {
		t.Run(name, func(t *testing.T) {
			i := newTestInstance(t)
			c.harm(i)
			i.start()
			order, outcome := i.awaitBoot()
			if order != c.order || outcome.Kind != link.EntryFailed || outcome.Step() != c.step || !strings.Contains(outcome.Text, c.why) {
				t.Errorf("it ran %s and ended with %+v\nwant %s, and a failure of %q with %q", order, outcome, c.order, c.step, c.why)
			}
		})
	}
}

func TestBadUserDataAndMissingHomesAreOnlyNotices(t *testing.T) {
	i := newTestInstance(t)
	i.boot.Node.UserData = []byte(sample.Config("bootcmd: [exit 5]\npackages: {}"))
	i.failing = "homes"
	i.start()
	_, outcome := i.awaitBoot()
	want := []string{"packages does not run", `"bootcmd" exited with code 5`, "Not every user has a home"}
	if outcome.Kind != link.EntryBooted || !slices.EqualFunc(outcome.Notices, want, strings.Contains) {
		t.Errorf("the boot ended with %+v, want the notices %q", outcome, want)
	}
}

func TestAShutdownEndsSlurmdFirstAndRunsItsScriptOnce(t *testing.T) {
	i := newTestInstance(t)
	shutdown := i.shutdownScript("exit 1")
	i.start()
	i.awaitBoot()
	if i.slurmdEnded() != nil {
		t.Fatal("slurmd ended with the boot")
	}
	leave := i.node.leaveCluster
	i.node.leaveCluster = func() {
		leave()
		_ = i.call("left")
	}

	i.node.shutDown(t.Context(), shutdown)
	i.node.shutDown(t.Context(), shutdown)
	if order, _ := i.until(link.EntryShutDown); order != "left, on-shutdown" || i.slurmdEnded() == nil {
		t.Errorf("the shutdown ran %s; slurmd's context has %v", order, i.slurmdEnded())
	}
}

func TestAShutdownCutsABootShortWithoutFailingIt(t *testing.T) {
	i := newTestInstance(t)
	shutdown := i.shutdownScript("")
	i.boot.Node.Lifecycle.Bootstrapped[0] = shellScript("early", "echo hanging; sleep 600")
	i.start()
	i.until(link.EntryOutput)

	i.node.shutDown(t.Context(), shutdown)
	if order, ended := i.until(link.EntryEnd); order != "" || ended.Name != "early" || !strings.Contains(ended.Text, "going down") {
		t.Errorf("after %q came %+v, want the end of the hanging script first", order, ended)
	}
	if order, last := i.until(link.EntryShutDown, link.EntryFailed, link.EntryBooted); order != "on-shutdown" || last.Kind != link.EntryShutDown {
		t.Errorf("then it ran %s and ended with %+v", order, last)
	}
}

func TestRegistrationWaitsForTheServerButNotAfterARefusal(t *testing.T) {
	for _, c := range []struct {
		status            int
		reply, node, fail string
	}{
		{http.StatusOK, `{"nodeID":"cpu-1"}`, "cpu-1", ""},
		{http.StatusForbidden, `{"__type":"AccessDeniedException","message":"not yours"}`, "", "not yours"},
	} {
		var calls atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if calls.Add(1) < 3 {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.reply)
		}))
		t.Cleanup(server.Close)
		a := &agent{boot: link.Boot{Endpoint: server.URL, Region: "us-east-1"}}
		got, err := a.register(t.Context())
		if got.NodeID != c.node || (err == nil) != (c.fail == "") || err != nil && err.Error() != c.fail || calls.Load() != 3 {
			t.Errorf("got %+v and %v after %d calls, want %+v after 3", got, err, calls.Load(), c)
		}
	}
}

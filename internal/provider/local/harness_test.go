package local_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/lib/testnet"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local"
)

// TestMain lets the test binary stand in for Muster's: it is also the supervisor
// and every process of the instances, whose image is nearly empty.
func TestMain(m *testing.M) {
	role := ""
	if len(os.Args) > 1 {
		role = os.Args[1]
	}
	var err error
	switch role {
	case "holder":
		err = local.RunSupervisor(os.Args[2])
	case "guest":
		err = runGuest()
	case "exit":
		err = exitWith(os.Args[2], os.Args[3])
	case "act":
		err = act(os.Args[2], os.Args[3:])
	case "linger":
		err = linger(os.Args[2], os.Args[3])
	case "allocate":
		err = allocate()
	default:
		testnet.Isolate()
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

const imageID = "ami-test"

var guestCommand = []string{nodepath.Binary, "guest"}

// installation is a provider with an image, shut down when the test ends.
type installation struct {
	*local.Provider
	t       testing.TB
	options local.Options
	rootfs  local.Rootfs
	// lingering is closed when a task asks the endpoint for lingerPath.
	lingering chan struct{}
}

// newOptions gives the provider an awkward folder: private, longer than a
// socket's address, and with the characters that mount options split on.
func newOptions(t testing.TB, egress local.Egress) (local.Options, local.Rootfs) {
	t.Helper()
	parent := filepath.Join(t.TempDir(), "a b,c:d"+strings.Repeat("-long", 25))
	must(t, os.Mkdir(parent, 0o700))
	rootfs := local.Rootfs{LockFile: filepath.Join(parent, "image.lock")}
	for _, name := range []string{"top", "bottom"} {
		layer := filepath.Join(parent, name)
		must(t, os.Mkdir(layer, 0o755))
		for _, file := range []string{"layer", name} {
			must(t, os.WriteFile(filepath.Join(layer, file), []byte(name), 0o644))
			must(t, os.Chown(filepath.Join(layer, file), idmap.HostBase, idmap.HostBase))
		}
		rootfs.Layers = append(rootfs.Layers, layer)
	}
	self, err := os.Executable()
	must(t, err)
	dir := filepath.Join(parent, "provider")
	t.Cleanup(func() { must(t, local.Shutdown(context.Background(), dir)) })
	return local.Options{
		Dir: dir, Binary: self, SupervisorArgs: []string{"holder"}, Egress: egress,
		Rootfs: func(_ context.Context, id string) (local.Rootfs, error) {
			if id != imageID {
				return local.Rootfs{}, fmt.Errorf("no image %s", id)
			}
			return rootfs, nil
		},
	}, rootfs
}

func install(t testing.TB, egress local.Egress) *installation {
	t.Helper()
	in := &installation{t: t, lingering: make(chan struct{})}
	in.options, in.rootfs = newOptions(t, egress)
	in.reopen()
	return in
}

// reopen acts as a server that starts, and answers "api" at the endpoint.
func (in *installation) reopen() {
	in.t.Helper()
	if in.Provider != nil {
		must(in.t, in.Close())
	}
	p, err := local.Open(in.t.Context(), in.options)
	must(in.t, err)
	in.t.Cleanup(func() { must(in.t, p.Close()) })
	in.Provider = p
	go answer(p.Listener(), func(r *http.Request) string {
		if r.URL.Path == lingerPath {
			close(in.lingering)
		}
		return "api"
	})
}

func answer(listener net.Listener, text func(*http.Request) string) {
	_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, text(r))
	}))
}

func (in *installation) network(id string, hosts ...string) {
	in.t.Helper()
	must(in.t, in.EnsureNetwork(in.t.Context(), provider.Network{ClusterID: id, Size: 34, Hosts: hosts}))
}

func guestSpec(network, hostname string) provider.Spec {
	return provider.Spec{ID: network + "-" + hostname, ClusterID: network, Hostname: hostname, Image: imageID, Command: guestCommand}
}

// start launches an instance and waits until it answers.
func (in *installation) start(spec provider.Spec) guest {
	in.t.Helper()
	instance, err := in.Launch(in.t.Context(), spec)
	must(in.t, err)
	return awaitGuest(in.t, instance)
}

func (in *installation) list() []provider.Instance {
	in.t.Helper()
	list, err := in.List(in.t.Context(), provider.AllClusters)
	must(in.t, err)
	return list
}

type guest struct {
	provider.Instance
	t testing.TB
}

func awaitGuest(t testing.TB, instance provider.Instance) guest {
	t.Helper()
	g := guest{instance, t}
	eventually(t, func() error {
		_, err := g.try("hostname")
		return err
	})
	return g
}

func (g guest) url(action string, args ...string) string {
	return "http://" + net.JoinHostPort(g.Address.String(), guestPort) + "/" + action + "?" + url.Values{"arg": args}.Encode()
}

func (g guest) try(action string, args ...string) (string, error) { return get(g.url(action, args...)) }

func (g guest) do(action string, args ...string) string {
	g.t.Helper()
	result, err := g.try(action, args...)
	if err != nil {
		g.t.Fatalf("%s: %s %q: %v", g.ID, action, args, err)
	}
	return result
}

func (g guest) want(want, action string, args ...string) {
	g.t.Helper()
	if got := g.do(action, args...); got != want {
		g.t.Errorf("%s: %s %q gave %q, want %q", g.ID, action, args, got, want)
	}
}

func (g guest) wantError(cause, action string, args ...string) {
	g.t.Helper()
	if got, err := g.try(action, args...); err == nil || !strings.Contains(err.Error(), cause) {
		g.t.Errorf("%s: %s %q gave %q and %v, want the error %q", g.ID, action, args, got, err, cause)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an error with %q", err, cause)
	}
}

func eventually(t testing.TB, check func() error) {
	t.Helper()
	ticker := time.NewTicker(2 * time.Millisecond)
	defer ticker.Stop()
	for deadline := time.Now().Add(30 * time.Second); ; <-ticker.C {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

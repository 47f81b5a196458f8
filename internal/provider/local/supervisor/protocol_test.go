package supervisor

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
)

// sendRaw returns all that the supervisor writes in answer to a text.
func (f *fixture) sendRaw(text string) string {
	var conn *net.UnixConn
	must(f.t, f.dir.withSocket(func(address *net.UnixAddr) (err error) {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	}))
	defer discard(conn)
	_, err := conn.Write([]byte(text))
	must(f.t, err)
	must(f.t, conn.CloseWrite())
	reply, err := io.ReadAll(conn)
	must(f.t, err)
	return string(reply)
}

// A supervisor outlives an upgrade, so these texts must keep their meaning for as long as the version stays.
func TestWireFormat(t *testing.T) {
	f := newFixture(t, time.Hour)
	const instance = `{"id":"i-1","network":"one","hostname":"a","address":"10.200.1.2"}`
	const listing = `{"instances":[` + instance + `]}`
	for _, step := range [][2]string{
		{`{"version":4,"launch":{"instance":` + instance + `,"cgroup":"i-1"}}`, listing},
		{`{"version":4,"list":true}`, listing},
		{`{"version":4,"list":true,"filter":{"id":"i-1","network":"one"}}`, listing},
		{`{"version":4,"list":true,"filter":{"network":"two"}}`, `{}`},
		{`{"version":4,"find":"i-1"}`, listing},
		{`{"version":4,"terminate":"i-1"}`, `{}`},
		{`{"version":4,"find":"i-1"}`, `{}`},
		{`{"version":4,"deleteVolume":"home"}`, `{}`},
		{`{"version":4,"forward":{"listen":":22"}}`, `{"error":":22 is not a published address"}`},
		{`{"version":4,"novelty":true}`, "{\"error\":\"the supervisor does not know this request; end it with `muster down`\"}"},
		{`{"version":3,"list":true}`, `{"error":"the running instances belong to another version of Muster ` +
			"(supervisor protocol 4, not 3); end them with `muster down`\"}"},
		{`{"version":4,"list":`, ``},
	} {
		if got := f.sendRaw(step[0]); got != step[1] {
			t.Errorf("%s gave %s, want %s", step[0], got, step[1])
		}
	}
}

func TestSessionGetsTheSocketOfTheAPI(t *testing.T) {
	f := newFixture(t, time.Hour)
	if f.Info.Range != testRange {
		t.Errorf("the range is %s, want %s", f.Info.Range, testRange)
	}
	client, err := net.Dial("tcp", f.API.Addr().String())
	must(t, err)
	defer discard(client)
	accepted, err := f.API.Accept()
	must(t, err)
	defer discard(accepted)
	if accepted.RemoteAddr().String() != client.LocalAddr().String() {
		t.Errorf("accepted %s, want %s", accepted.RemoteAddr(), client.LocalAddr())
	}
}

func TestNoSupervisorIsUnreachable(t *testing.T) {
	session := &Session{dir: Dir(t.TempDir())}
	if _, err := session.List(t.Context(), Filter{}); !errors.Is(err, ErrUnreachable) {
		t.Errorf("List = %v, want ErrUnreachable", err)
	}
	if err := session.attachIfRunning(t.Context(), Attach{}); !errors.Is(err, errNotRunning) {
		t.Errorf("with no lock held, attaching gave %v", err)
	}
}

// The supervisor of commit 06faee1 lists every instance whatever it is asked, and its hints name no network.
func TestClientOfTheReleasedSupervisor(t *testing.T) {
	dir := Dir(t.TempDir())
	listener := listenAsSupervisor(t, dir)
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			var req request
			_ = json.NewDecoder(conn).Decode(&req)
			if req.List {
				_, _ = io.WriteString(conn, `{"instances":[{"id":"i-1","network":"one"},{"id":"i-2","network":"two"}]}`)
			} else {
				api, _ := new(fakeHost).listen(netip.AddrPort{})
				_ = handOver(conn, response{}, api)
				_, _ = conn.Write([]byte{0})
			}
			discard(conn)
		}
	}()
	f := &fixture{t: t}
	f.Session, f.reported = attachTo(t, dir)
	f.wantHint(provider.AllClusters)
	f.wantListed(Filter{Network: "two"}, "i-2")
	f.wantListed(Filter{ID: "i-1"}, "i-1")
	f.wantListed(Filter{ID: "i-3"})
}

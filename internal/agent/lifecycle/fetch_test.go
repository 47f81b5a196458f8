package lifecycle

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster-hpc/muster/internal/agent/bootlog/bootlogtest"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

const sound = "#!/bin/sh\necho ran\n"

func TestWhatIsNotTheScriptDoesNotRun(t *testing.T) {
	for _, c := range []struct {
		object        any
		checksum, why string
	}{
		{nil, "", "NoSuchKey: there is none"},
		{sound, "00", "not the expected 00; update the checksum"},
		{"\ufeff<!DOCTYPE html><p>Sign in", "00", "an HTML or XML page"},
		{sound + strings.Repeat("#", maxScriptBytes), "", "limit of 2 MiB"},
	} {
		n := newTestNode(t)
		s := n.stored("a", c.object)
		s.Checksum = c.checksum
		entries, err := n.run(s)
		wantIn(t, err, "cannot be used from s3://bucket/a", c.why)
		if len(entries) != 1 || entries[0].ExitCode != nil {
			t.Errorf("want one entry, of a step that did not run; got\n%s", logText(entries))
		}
	}
}

func TestTheChecksumIsOfTheStoredBytesOfTheVersionAskedFor(t *testing.T) {
	n := newTestNode(t)
	saved := strings.ReplaceAll(sound, "\n", "\r\n")
	s := n.shell("a", "echo the latest")
	n.objects.Store("/bucket/a?versionId=v1", saved)
	s.VersionID, s.Checksum = "v1", fmt.Sprintf("%X", sha256.Sum256([]byte(saved)))
	if entries, err := n.run(s); err != nil || bootlogtest.Output(entries) != "ran\n" {
		t.Errorf("got %v and\n%s", err, logText(entries))
	}
}

func TestARehearsalsDraftNeedsNoDownloadOrChecksum(t *testing.T) {
	entries, err := newTestNode(t).run(link.Script{Name: "a", Location: "s3://bucket/a", Checksum: "00", Content: []byte(sound)})
	if err != nil || bootlogtest.Output(entries) != "ran\n" {
		t.Errorf("got %v and\n%s", err, logText(entries))
	}
}

func TestFailuresThatMayPassAreTriedAgain(t *testing.T) {
	usual := betweenTries
	betweenTries = retry.Backoff{}
	t.Cleanup(func() { betweenTries = usual })
	busy := func(w http.ResponseWriter) { w.WriteHeader(http.StatusServiceUnavailable) }
	away := func(http.ResponseWriter) { panic(http.ErrAbortHandler) }
	for _, c := range []struct {
		fail     func(http.ResponseWriter)
		failures int32
		want     string
		retries  int
	}{
		{busy, maxTries - 1, "exit code 0", maxTries - 1},
		{busy, maxTries, "after 3 tries, 503", maxTries - 1},
		{away, maxTries + 1, "exit code 0", 0},
	} {
		n := newTestNode(t)
		var requests atomic.Int32
		entries, _ := n.run(n.stored("a", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1) <= c.failures {
				c.fail(w)
				return
			}
			_, _ = io.WriteString(w, sound)
		})))
		log := logText(entries)
		if !strings.Contains(log, c.want) || strings.Count(log, "trying the download again") != c.retries {
			t.Errorf("want %q after %d retries; got\n%s", c.want, c.retries, log)
		}
	}
}

func TestAScriptFromTheWebNeedsATrustedCertificate(t *testing.T) {
	web := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, sound) }))
	defer web.Close()
	n := newTestNode(t)
	s := link.Script{Name: "a", Location: web.URL + "/a.sh"}
	_, err := n.run(s)
	wantIn(t, err, "boot.caFile")

	n.Boot.Node.Scripts.ExtraCAs = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})
	if entries, err := n.run(s); err != nil || bootlogtest.Output(entries) != "ran\n" {
		t.Errorf("got %v and\n%s", err, logText(entries))
	}
}

package lifecycle

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/bootlog"
	"github.com/muster-hpc/muster/internal/agent/bootlog/bootlogtest"
	"github.com/muster-hpc/muster/internal/lib/reaper"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// children is shared, as a process can have only one reaper.
var children = sync.OnceValue(func() *reaper.Reaper { return reaper.New(nil) })

// testNode is a Runner whose disk is a temporary folder, with an object store on loopback. Its steps are real processes.
type testNode struct {
	*Runner
	t   *testing.T
	log *bootlogtest.Reader
	// objects maps the address of a request, such as /b/key?versionId=1, to a script or to an http.HandlerFunc.
	objects sync.Map
}

func newTestNode(t *testing.T) *testNode {
	n := &testNode{t: t}
	store := httptest.NewServer(http.HandlerFunc(n.serveObject))
	t.Cleanup(store.Close)
	root := t.TempDir()
	log, err := bootlog.Open(filepath.Join(root, "boot-log"), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	n.log = bootlogtest.Follow(t, log)
	n.Runner = &Runner{
		Root: root, FirstBoot: true, Env: []string{"PATH=" + os.Getenv("PATH"), "ROOT=" + root}, Children: children(), BootLog: log,
		Boot: link.Boot{
			Endpoint: store.URL, Region: "us-east-1", RoleKeyID: "ROLEKEY", RoleSecret: "secret", ClusterName: "lab", Hostname: "cpu-1",
			Node: link.Node{Scripts: link.ScriptSettings{Timeout: time.Minute}},
		},
	}
	return n
}

func (n *testNode) serveObject(w http.ResponseWriter, r *http.Request) {
	if !strings.Contains(r.Header.Get("Authorization"), "Credential=ROLEKEY/") {
		n.t.Errorf("%s is not signed with the role's key", r.URL)
	}
	switch object, _ := n.objects.Load(r.URL.RequestURI()); object := object.(type) {
	case string:
		_, _ = io.WriteString(w, object)
	case http.HandlerFunc:
		object(w, r)
	default:
		http.Error(w, "<Error><Code>NoSuchKey</Code><Message>there is none</Message></Error>", http.StatusNotFound)
	}
}

// stored puts an object in the store, and returns the script that names it.
func (n *testNode) stored(name string, object any) link.Script {
	n.objects.Store("/bucket/"+name, object)
	return link.Script{Name: name, Location: "s3://bucket/" + name}
}

func (n *testNode) shell(name, commands string) link.Script {
	return n.stored(name, "#!/bin/sh\n"+commands+"\n")
}

// run downloads and runs scripts as the first stage, and returns what the boot log gained.
func (n *testNode) run(scripts ...link.Script) ([]link.Entry, error) {
	n.Boot.Node.Lifecycle.Bootstrapped = scripts
	actions, _ := n.Download(n.t.Context())
	err := n.RunStage(n.t.Context(), actions)
	return n.newEntries(), err
}

func (n *testNode) newEntries() []link.Entry {
	const mark = "the test has read up to here"
	n.BootLog.Info(mark)
	entries := n.log.Until(func(e link.Entry) bool { return e.Text == mark })
	return entries[:len(entries)-1]
}

func (n *testNode) awaitOutput(word string) {
	n.log.Until(func(e link.Entry) bool { return e.Kind == link.EntryOutput && strings.Contains(e.Text, word) })
}

func (n *testNode) file(path string) string {
	content, err := os.ReadFile(n.onDisk(path))
	if err != nil {
		n.t.Error(err)
	}
	return string(content)
}

// logText is entries as a user reads them.
func logText(entries []link.Entry) (text string) {
	for _, entry := range entries {
		text += entry.Step() + ": " + entry.Summary() + "\n"
	}
	return text
}

func wantIn(t *testing.T, got any, words ...string) {
	t.Helper()
	text, _ := got.(string)
	if err, ok := got.(error); ok {
		text = err.Error()
	}
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from %.2000q", word, text)
		}
	}
}

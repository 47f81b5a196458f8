package instances

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// taggedNode is the stored tags of the instance i-1, and its agent.
type taggedNode struct {
	connections *Connections

	mu     sync.Mutex
	stored map[string]string
	// answers are the agent's next errors, and sent has the tag Name of each request.
	answers []error
	sent    []string
}

func newTaggedNode(answers ...error) *taggedNode {
	n := &taggedNode{answers: answers}
	n.connections = &Connections{Agent: func(string) Agent { return n }, ChangedTags: n.changedTags, Log: slog.New(slog.DiscardHandler)}
	return n
}

func (n *taggedNode) changedTags(context.Context, *cluster.Instance) (map[string]string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.stored, nil
}

func (n *taggedNode) Do(_ context.Context, request link.Request, _ io.Writer) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sent = append(n.sent, (*request.Tags)["Name"])
	if len(n.answers) > 0 {
		err, n.answers = n.answers[0], n.answers[1:]
	}
	return err
}

func (n *taggedNode) connect(ctx context.Context) {
	go n.connections.keepTags(ctx, &cluster.Instance{ID: "i-1"})
}

func (n *taggedNode) rename(name string) {
	n.mu.Lock()
	n.stored = map[string]string{"Name": name}
	n.mu.Unlock()
	n.connections.TagsChanged("i-1")
}

// expect lets an hour pass, which is time for every retry.
func (n *taggedNode) expect(t *testing.T, sent ...string) {
	t.Helper()
	time.Sleep(time.Hour)
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.Equal(n.sent, sent) {
		t.Fatalf("the agent was sent %q, want %q", n.sent, sent)
	}
}

func TestTagsAreSentAtAChangeAndAtTheNextConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTaggedNode()
		first, disconnect := context.WithCancel(t.Context())
		n.connect(first)
		n.expect(t)
		n.rename("a")
		n.expect(t, "a")

		disconnect()
		synctest.Wait()
		n.rename("b")
		n.expect(t, "a")
		n.connect(t.Context())
		n.expect(t, "a", "b")
	})
}

func TestTagsAreSentAgainUnlessTheAgentIsTooOld(t *testing.T) {
	for answer, sent := range map[string][]string{"no space left on device": {"a", "a"}, link.TooOld: {"a"}} {
		synctest.Test(t, func(t *testing.T) {
			n := newTaggedNode(errors.New(answer))
			n.rename("a")
			n.connect(t.Context())
			n.expect(t, sent...)
		})
	}
}

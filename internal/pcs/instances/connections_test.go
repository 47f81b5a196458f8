package instances

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

type idleAgent struct{}

func (idleAgent) Do(context.Context, link.Request, io.Writer) error { return nil }

func TestOnlyInstancesOfAnEarlierServerAreRememberedAsUpdated(t *testing.T) {
	c := &Connections{Agent: func(string) Agent { return idleAgent{} }, ServerStarted: time.Now()}
	ended, end := context.WithCancel(t.Context())
	end()
	c.keepAccounts(ended, &cluster.Instance{ID: "older", LaunchedAt: c.ServerStarted.Add(-time.Hour)})
	c.keepAccounts(ended, &cluster.Instance{ID: "newer", LaunchedAt: c.ServerStarted.Add(time.Hour)})
	_, older := c.updated.Load("older")
	_, newer := c.updated.Load("newer")
	if !older || newer {
		t.Errorf("the older is remembered: %t; the newer: %t", older, newer)
	}
}

package cluster

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

func TestScriptLocationsHaveWhatARollbackWouldBringBack(t *testing.T) {
	launch := func(name string) Launch {
		return Launch{Lifecycle: &link.Lifecycle{Bootstrapped: []link.Script{{Location: name + "1"}}, Ready: []link.Script{{Location: name + "2"}}}}
	}
	g := &Group{Fallback: &Fallback{Launch: launch("good")}}
	g.Spec.Launch, g.Applied, g.Tags = launch("new"), &GroupSpec{Launch: launch("old")}, map[string]string{onShutdownTag: "last"}
	if got := strings.Join(g.scriptLocations(), " "); got != "new1 new2 old1 old2 good1 good2 last" {
		t.Errorf("got %s", got)
	}
}

package agent

import (
	"maps"
	"path/filepath"
	"testing"

	"github.com/muster-hpc/muster/internal/agent/imds"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func TestARebootFindsTheLatestTagsWithoutTheServer(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tags.json")
	boot := link.Boot{Node: link.Node{Tags: map[string]string{"removed": "x"}}}
	if got := withLatestTags(boot, path).Node.Tags; !maps.Equal(got, boot.Node.Tags) {
		t.Errorf("before a change: got %v, want those of the launch", got)
	}

	a, changed := &agent{metadata: imds.New(boot)}, map[string]string{"added": "y"}
	if err := a.setTags(changed, path); err != nil {
		t.Fatal(err)
	}
	if got := withLatestTags(boot, path).Node.Tags; !maps.Equal(got, changed) {
		t.Errorf("after a change: got %v, want %v", got, changed)
	}
}

package cluster

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func TestARotationSwitchesOnlyWhenNoInstanceIsLeftOut(t *testing.T) {
	l, ctx, version := newLab(t), t.Context(), strings.Repeat("v", 32)
	snapshot := func() *Snapshot {
		s, err := l.Snapshot(ctx, l.cluster.ID)
		l.must(err)
		return s
	}
	rotate := func(version string) error {
		return errorOf(l.RotateSecret(ctx, here.Region, l.cluster.KeyARN, version))
	}
	updated, err := l.UpdateCluster(ctx, here, "lab", Change{REST: new(ModeStandard)})
	l.refuses(rotate(version), fault.KindConflict, "is UPDATING")
	l.finish(updated, err, nil)
	before := snapshot()

	l.refusesField(rotate("short"), "ClientRequestToken")
	l.must(rotate(version))
	next := snapshot().NextKey
	l.must(rotate(version))
	l.refuses(rotate(""), fault.KindConflict, "is being rotated")

	late := l.cluster.NewInstance(link.Compute, "compute-1", time.Now())
	late.State = Registered
	l.must(l.AddInstances(ctx, []*Instance{late}))
	l.must(l.SwitchKey(ctx, l.cluster.ID, nil))
	if s := snapshot(); !bytes.Equal(s.Key, before.Key) || !bytes.Equal(s.NextKey, next) || len(next) == 0 {
		t.Error("the keys changed, though an instance has only the old one")
	}
	l.must(l.SwitchKey(ctx, l.cluster.ID, []string{late.ID}))
	if s := snapshot(); !bytes.Equal(s.Key, next) || bytes.Equal(s.TokenKey, before.TokenKey) || s.Cluster.KeyVersion == version {
		t.Error("after the switch, want the next key and a new token key, with the secret's version still the old")
	}
	l.must(l.EndRotation(ctx, l.cluster.ID))
	l.must(rotate(version))
	if s := snapshot(); !bytes.Equal(s.Key, next) || s.Cluster.KeyVersion != version || s.Cluster.Rotation != nil {
		t.Errorf("at the end, got the version %s and the rotation %v", s.Cluster.KeyVersion, s.Cluster.Rotation)
	}
}

func TestTokensEndWhenTheRESTAPIIsSwitchedOffAndOn(t *testing.T) {
	l := newLab(t)
	keyAfter := func(mode Mode) SecretRef {
		c, err := l.UpdateCluster(t.Context(), here, "lab", Change{REST: &mode})
		l.finish(c, err, nil)
		return c.TokenKey
	}
	first := keyAfter(ModeStandard)
	if again := keyAfter(ModeStandard); again != first || first.ARN == "" {
		t.Errorf("an update that changes nothing turned %v into %v", first, again)
	}
	keyAfter(ModeNone)
	if second := keyAfter(ModeStandard); second.ARN != first.ARN || second.Version == first.Version {
		t.Errorf("got %v after %v, want a new version of the same secret", second, first)
	}
}

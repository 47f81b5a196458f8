package cluster

import (
	"strconv"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func (l *lab) compute() *Group { return l.family().Group(l.group.ID) }

func (l *lab) update(change GroupChange) *Group {
	l.t.Helper()
	g, err := l.UpdateGroup(l.t.Context(), here, computeRef, change)
	l.finish(g, err, nil)
	return l.compute()
}

func version(v string) GroupChange { return GroupChange{Template: &TemplateRef{testTemplate, v}} }

func (l *lab) bootWell() {
	i := l.add(l.group, 1)[0]
	_, err := l.RecordBoot(l.t.Context(), i.ID, link.Entry{Kind: link.EntryBooted})
	l.must(err)
	l.must(l.Record(l.t.Context(), Progress{InstanceID: i.ID, State: Running}))
}

func (l *lab) failRounds(rounds int, reason Reason) {
	for range rounds {
		l.must(l.Record(l.t.Context(), Progress{InstanceID: l.add(l.group, 1)[0].ID, State: Terminated, Reason: reason, Detail: "it broke"}))
	}
}

func TestRollback(t *testing.T) {
	tagged := func(l *lab) {
		l.must(l.Tag(l.t.Context(), here.Region, l.group.ARN(), map[string]string{rollbackTag: "off"}))
	}
	for name, c := range map[string]struct {
		before func(*lab)
		// version is the template's in the end, and code that of errorInfo.
		version, code string
	}{
		"to settings that booted":      {func(l *lab) { l.bootWell(); l.update(version("2")) }, "1", codeRolledBack},
		"to settings that never ran":   {func(l *lab) { l.update(version("2")) }, "1", codeRolledBack},
		"past settings never proved":   {func(l *lab) { l.bootWell(); l.update(version("2")); l.update(version("3")) }, "1", codeRolledBack},
		"to the newest that booted":    {func(l *lab) { l.update(version("2")); l.bootWell(); l.update(version("3")) }, "2", codeRolledBack},
		"after one passing failure":    {func(l *lab) { l.bootWell(); l.failRounds(1, BootstrapFailed); l.update(version("2")) }, "1", codeRolledBack},
		"not once a node has come up":  {func(l *lab) { l.update(version("2")); l.bootWell() }, "2", "LaunchesPaused"},
		"not to settings that fail":    {func(l *lab) { l.failRounds(1, BootstrapFailed); l.update(version("2")) }, "2", "LaunchesPaused"},
		"not after going back by hand": {func(l *lab) { l.update(version("2")); l.update(version("1")) }, "1", "LaunchesPaused"},
		"not without an update":        {func(*lab) {}, "1", "LaunchesPaused"},
		"not when it is turned off":    {func(l *lab) { tagged(l); l.update(version("2")) }, "2", "LaunchesPaused"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			c.before(l)
			l.failRounds(PauseAfter-1, BootstrapFailed)
			if g := l.compute(); g.Status != Active || len(g.ErrorInfo()) > 0 {
				t.Fatalf("too soon, the group is %s with %v", g.Status, g.ErrorInfo())
			}
			l.failRounds(1, BootstrapFailed)
			g, rolledBack := l.compute(), c.code == codeRolledBack
			info := g.ErrorInfo()
			if g.Spec.Launch.Template.Version != c.version || g.Applied.Revision() != g.Spec.Revision() || len(info) != 1 || info[0].Code != c.code ||
				(g.Status == UpdateFailed) != rolledBack || g.Boots.Breaker.Paused() == rolledBack || !strings.Contains(info[0].Message, "it broke") {
				t.Errorf("the group is %s at version %s, with %v", g.Status, g.Spec.Launch.Template.Version, info)
			}
		})
	}
}

func TestRollbackKeepsCountsAndSaysSoUntilTheNextTry(t *testing.T) {
	l := newLab(t)
	bad := version("2")
	bad.Scaling = &Scaling{1, 2}
	l.update(bad)
	l.failRounds(PauseAfter, BootstrapFailed)
	if g := l.compute(); g.Applied.Scaling != *bad.Scaling || g.Rollback == nil {
		t.Fatalf("the group has %+v and the rollback %v", g.Applied.Scaling, g.Rollback)
	}
	if g := l.update(GroupChange{Scaling: &Scaling{0, 2}}); g.Status != Active || g.Rollback == nil {
		t.Errorf("after a change of counts the group is %s, with the rollback %v", g.Status, g.Rollback)
	}
	if g := l.update(version("3")); g.Rollback != nil || !g.OnTrial() {
		t.Errorf("after another try the rollback is %v", g.Rollback)
	}
}

func TestRollbackDuringAnotherUpdate(t *testing.T) {
	for want, change := range map[string]GroupChange{"1": {Scaling: &Scaling{0, 1}}, "3": version("3")} {
		l := newLab(t)
		l.update(version("2"))
		g, err := l.UpdateGroup(t.Context(), here, computeRef, change)
		l.failRounds(PauseAfter, BootstrapFailed)
		if status := l.compute().Status; status != Updating {
			t.Errorf("the rollback made the group %s", status)
		}
		if l.finish(g, err, nil); l.compute().Applied.Launch.Template.Version != want {
			t.Errorf("the group has %+v, want version %s", l.compute().Applied.Launch.Template, want)
		}
	}
}

func TestRollbackFromLatestNamesTheVersion(t *testing.T) {
	l := newLab(t)
	good := l.update(version("$Latest")).Applied.Launch.TemplateVersion
	l.bootWell()
	l.must(l.options.DB.Update(t.Context(), func(tx *store.Tx) error {
		return errorOf(ec2.CreateLaunchTemplateVersion(tx, here.Region, testTemplate, "", ec2.VersionSpec{Data: ec2.LaunchTemplateData{ImageID: testImage}}))
	}))
	l.update(version("$Latest"))
	l.failRounds(PauseAfter, BootstrapFailed)
	if launch := l.compute().Spec.Launch; launch.Template.Version != strconv.Itoa(good) || launch.TemplateVersion != good {
		t.Errorf("the group has %+v, want version %d", launch.Template, good)
	}
}

func TestAProvidersFailureBlamesOnlyANewImage(t *testing.T) {
	l := newLab(t)
	l.options.HasImage = func(string) (bool, error) { return true, nil }
	l.update(version("2"))
	if l.failRounds(PauseAfter, LaunchError); l.compute().Rollback != nil {
		t.Error("a new template was blamed")
	}
	l.update(GroupChange{AMI: new("ami-2")})
	if l.failRounds(PauseAfter, LaunchError); l.compute().Applied.Launch.Image != testImage {
		t.Error("a new image that cannot be launched was kept")
	}
}

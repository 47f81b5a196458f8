package cluster

import (
	"fmt"
	"strconv"
	"time"
)

// codeRolledBack is in the errorInfo of a group whose update was taken back after it had succeeded.
const codeRolledBack = "UpdateRolledBack"

// Fallback is the settings of an earlier revision.
type Fallback struct {
	Launch         Launch `json:"launch"`
	PurchaseOption string `json:"purchaseOption"`
}

func (f *Fallback) restore(spec GroupSpec) GroupSpec {
	spec.Launch, spec.PurchaseOption = f.Launch, f.PurchaseOption
	return spec
}

// Rollback tells of an update that was taken back because its nodes failed to boot.
type Rollback struct {
	At time.Time `json:"at"`
	// Node, InstanceID and Detail tell of the last boot that failed.
	Node       string `json:"node"`
	InstanceID string `json:"instanceId"`
	Detail     string `json:"detail"`
	ClusterID  string `json:"clusterId"`
	Lasting    bool   `json:"lasting,omitempty"`
}

// Message says what happened and where to look.
func (r *Rollback) Message() string {
	return fmt.Sprintf("The update was rolled back at %s UTC, after %s, and the group has its earlier launch settings. "+
		"The last failure, on %s: %s. `muster logs %s %s` has the evidence.",
		r.At.Format(time.DateTime), Breaker{Failures: PauseAfter, Lasting: r.Lasting}.Tally(), r.Node, r.Detail, r.ClusterID, r.InstanceID)
}

// OnTrial reports whether no node has yet come up with the group's launch
// settings, and it would go back to earlier ones if they failed.
func (g *Group) OnTrial() bool { return g.Fallback != nil && g.Tags[rollbackTag] != "off" }

// beginTrial is called as Spec, of a new revision, is about to be applied.
func (g *Group) beginTrial() {
	g.Rollback = nil
	breaker, booted := g.Boots.Breaker, g.Boots.MountsRevision == g.Applied.Revision()
	switch {
	case g.Fallback != nil && g.Fallback.restore(g.Spec).Revision() == g.Spec.Revision():
		g.Fallback = nil // the user has gone back by hand
	case g.Fallback != nil: // what is being replaced was never proved
	case breaker.Failures == 0 || booted && !breaker.Paused():
		g.Fallback = &Fallback{g.Applied.Launch, g.Applied.PurchaseOption}
	}
}

// failedBoot counts a failure, and rolls back where it would otherwise pause the group.
func (g *Group) failedBoot(i *Instance, now time.Time) {
	g.Boots.Breaker.fail(i, now)
	if !g.Boots.Breaker.Paused() || !g.OnTrial() || g.Status == Deleting {
		return
	}
	// $Latest and $Default have moved on. With the number, Get tells the truth
	// and a client that compares it with its own files sees the difference.
	if launch := &g.Fallback.Launch; launch.Template.ID != "" && launch.Template == g.Applied.Launch.Template {
		launch.Template.Version = strconv.Itoa(launch.TemplateVersion)
	}
	if g.Spec.Revision() == g.Applied.Revision() { // or else another is on its way
		g.Spec = g.Fallback.restore(g.Spec)
	}
	last := g.Boots.Breaker
	g.Applied, g.Fallback = new(g.Fallback.restore(*g.Applied)), nil
	g.Rollback = &Rollback{
		At: now, Node: last.Node, InstanceID: last.InstanceID, Detail: last.Detail, ClusterID: g.ClusterID, Lasting: last.Lasting,
	}
	g.Boots.Breaker, g.Boots.Notices = Breaker{}, nil
	if g.Status.Usable() {
		g.begin(UpdateFailed, now)
		g.Errors = []ErrorInfo{{codeRolledBack, g.Rollback.Message()}}
	}
}

// failedLaunch blames the update only for a new image. Any other failure is the provider's own.
func (g *Group) failedLaunch(i *Instance, now time.Time) {
	if g.OnTrial() && g.Fallback.Launch.Image != g.Applied.Launch.Image {
		g.failedBoot(i, now)
	}
}

func (g *Group) goodBoot() {
	g.Boots.Breaker.succeed()
	g.Fallback = nil
}

// Package doctor checks that a host can run Muster, and names the fix for each
// thing that it lacks.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Status is the outcome of a check.
type Status string

// The outcomes of a check.
const (
	OK      Status = "ok"
	Warning Status = "warning" // Muster runs, with the limit that Detail states
	Failed  Status = "failed"  // Muster cannot run nodes
)

// Check is one finding. Fix is empty if Status is OK.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// checkTimeout bounds each check.
const checkTimeout = 15 * time.Second

// Run makes every check for the installation in the folder state, whose images are in
// cache. It tries each kernel feature for real, in namespaces of its own.
func Run(ctx context.Context, state, cache string) []Check {
	return exam{host: thisHost{}, state: state, cache: cache}.run(ctx)
}

// Blockers makes only the checks that are quick and whose failure makes starting
// pointless. Its error names each failure and its fix.
func Blockers(ctx context.Context, state, cache string) error {
	return exam{host: thisHost{}, state: state, cache: cache, quick: true}.blockers(ctx)
}

// exam is one pass over the checks.
type exam struct {
	host         host
	state, cache string
	quick        bool // leave out all that takes more than a millisecond or two
}

func (e exam) run(ctx context.Context) []Check {
	all := []struct {
		name   string
		check  func(context.Context) Check
		blocks bool
	}{
		{"root", e.root, true},
		{"runc", e.runc, true},
		{"nft", e.nft, true},
		{"mmdebstrap", e.mmdebstrap, false},
		{"user namespaces", e.userNamespaces, true},
		{"overlayfs", e.overlay, true},
		{"veth and bridge", e.links, false},
		{"cgroups", e.cgroups, false},
		{"disk", e.disk, false},
		{"node disks", e.nodeDisks, false},
		{"FUSE", e.fuse, false},
		{"containers in jobs", e.containersInJobs, false},
		{"static binary", e.staticBinary, false},
		{"slirp4netns", e.slirp, false},
		{"ARP table", e.arpTable, false},
		{"stock image", e.stockImage, false},
		{"own images", e.ownImages, false},
	}
	var checks []Check
	for _, c := range all {
		if e.quick && !c.blocks {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		check := c.check(ctx)
		cancel()
		check.Name = c.name
		checks = append(checks, check)
	}
	return checks
}

func (e exam) blockers(ctx context.Context) error {
	var text strings.Builder
	for _, c := range e.run(ctx) {
		if c.Status == Failed {
			fmt.Fprintf(&text, "\n  %s: %s\n    Fix: %s", c.Name, c.Detail, c.Fix)
		}
	}
	if err := ctx.Err(); err != nil || text.Len() == 0 {
		return err
	}
	return errors.New("this host cannot run Muster yet:" + text.String())
}

func ok(format string, args ...any) Check {
	return Check{Status: OK, Detail: fmt.Sprintf(format, args...)}
}

func warning(detail, fix string) Check { return Check{Status: Warning, Detail: detail, Fix: fix} }
func failed(detail, fix string) Check  { return Check{Status: Failed, Detail: detail, Fix: fix} }

// needsRoot is the result of a check that only root can make.
func needsRoot() Check {
	return warning("not checked, because that needs root", "run `sudo muster doctor`")
}

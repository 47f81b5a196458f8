// Package problem is how any part of the server says that work has stopped, or
// was lost. `muster status`, `muster why`, the console, /readyz and the metrics
// all show what is on the Board.
//
// The board is kept in memory, so that it works on a full disk. A new server
// starts with an empty one, and whoever found a problem finds it again.
package problem

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// Code names a kind of problem, such as "DiskFull". It is declared beside the
// code that finds the problem, and listed in docs/guides/monitoring.md. Programs and
// alert rules depend on it, so it never changes.
type Code string

// Severity says whether work goes on.
type Severity string

const (
	// Critical means that work has stopped. It fails /readyz.
	Critical Severity = "critical"
	// Warning means that work goes on, but something was lost or needs attention.
	Warning Severity = "warning"
)

// Problem is one thing that is wrong with the installation, or with a cluster.
// The command line prints it under --json, so members may be added, never changed.
type Problem struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	// ClusterID and Cluster, its name, are empty for a problem of the whole installation.
	ClusterID string `json:"clusterId,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
	// Cause and Fix are whole sentences. Any key may read them, a read-only one too.
	Cause string `json:"cause"`
	Fix   string `json:"fix"`
	// Since is when it began. Left zero, it becomes the time of the first Raise.
	Since time.Time `json:"since"`
}

type key struct {
	clusterID string
	code      Code
}

// Board has the present problems: for each code, one of the installation and one
// of each cluster. The zero value is ready, and a nil Board stays empty.
type Board struct {
	mu       sync.Mutex
	problems map[key]Problem
}

// Raise puts a problem on the board, where it stays until it is cleared. It may be
// called at every look: the wording is replaced, and it reports whether the problem is new.
func (b *Board) Raise(p Problem) (isNew bool) {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	k := key{p.ClusterID, p.Code}
	earlier, known := b.problems[k]
	p.Since = cmp.Or(p.Since, earlier.Since, time.Now()).UTC().Truncate(time.Second)
	p.Severity = cmp.Or(p.Severity, Critical)
	if b.problems == nil {
		b.problems = map[key]Problem{}
	}
	b.problems[k] = p
	return !known
}

// Has reports whether a problem is on the board.
func (b *Board) Has(clusterID string, code Code) bool {
	return slices.ContainsFunc(b.All(), func(p Problem) bool { return p.ClusterID == clusterID && p.Code == code })
}

// Clear takes a problem off the board, if it is there. The cluster's id is empty for one of the installation.
func (b *Board) Clear(clusterID string, code Code) {
	b.clearWhere(func(k key) bool { return k == key{clusterID, code} })
}

// ClearCluster takes off every problem of a cluster that has been deleted.
func (b *Board) ClearCluster(clusterID string) {
	b.clearWhere(func(k key) bool { return k.clusterID == clusterID })
}

func (b *Board) clearWhere(match func(key) bool) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for k := range b.problems {
		if match(k) {
			delete(b.problems, k)
		}
	}
}

// All returns every problem: the critical first, and among those the
// installation's, which may be the cause of the clusters'. It is never nil.
func (b *Board) All() []Problem {
	all := []Problem{}
	if b == nil {
		return all
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.problems {
		all = append(all, p)
	}
	slices.SortFunc(all, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.ClusterID, b.ClusterID), a.Since.Compare(b.Since), cmp.Compare(a.Code, b.Code))
	})
	return all
}

// Affecting returns those of the problems that are a cluster's own, or the installation's.
func Affecting(clusterID string, problems []Problem) []Problem {
	return slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool { return p.ClusterID != "" && p.ClusterID != clusterID })
}

// Stopping returns those of the problems that are critical.
func Stopping(problems []Problem) []Problem {
	return slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool { return p.Severity != Critical })
}

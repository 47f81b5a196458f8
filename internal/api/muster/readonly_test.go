package muster

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
)

// An operation's name decides whether a read-only key may call it, so one that
// gives out a secret must not be named like these.
func TestWhatAReadOnlyKeyMayCall(t *testing.T) {
	var admitted []string
	for name := range New(Options{}).(*awsjson.Service).Operations {
		if (wire.Audience{}).Admit(wire.Caller{ReadOnly: true}, name) == nil {
			admitted = append(admitted, name)
		}
	}
	slices.Sort(admitted)
	want := strings.Fields(`GetActivity GetClusterLog GetConsoleLink GetCosts GetDirectory GetLogs GetSeries GetServer GetStack GetStatus
		ListAllStacks ListInstances ListJobs ListKeys ListNodes ListProblems ListStackEvents ListStacks ListStorage`)
	if !slices.Equal(admitted, want) {
		t.Errorf("a read-only key may call %q; if none gives out a secret, add it here", admitted)
	}
}

package slurm

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
)

// accountedMachine is a controller whose sacctmgr shows the user slurm with an admin level, or fails.
type accountedMachine struct {
	freshMachine
	level  string
	broken bool
	// changes has the verb of each change that sacctmgr was asked for.
	changes []string
}

func (m *accountedMachine) Run(_ context.Context, args []string, stdout, _ io.Writer) (int, error) {
	switch {
	case args[0] != "sacctmgr":
		return 0, nil
	case m.broken:
		return 1, nil
	case slices.Contains(args, "show"):
		_, err := io.WriteString(stdout, m.level)
		return 0, err
	}
	m.changes = append(m.changes, args[2])
	return 0, nil
}

func TestTheUserSlurmIsMadeAnAdministratorOnlyWithAccounting(t *testing.T) {
	for _, c := range []struct {
		accounting  bool
		level, want string
	}{{false, "", ""}, {true, "", "add"}, {true, "None\n", "modify"}, {true, "Administrator\n", ""}} {
		machine := &accountedMachine{level: c.level}
		err := NewController(machine).Apply(t.Context(), Config{Host: Host{Accounting: c.accounting}}, []byte("key"))
		if got := strings.Join(machine.changes, " "); err != nil || got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestAFailureToMakeTheAdministratorIsOnlyANotice(t *testing.T) {
	c := NewController(&accountedMachine{broken: true})
	err := c.Apply(t.Context(), Config{Host: Host{Accounting: true}}, []byte("key"))
	if notices := c.Notices(); err != nil || len(notices) != 1 || !strings.Contains(notices[0].Text, "sudo -u slurm") {
		t.Fatalf("got %v, with the notices %v", err, notices)
	}
}

package slurm

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func stateDirWith(t *testing.T, names ...string) string {
	dir := t.TempDir()
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func describeChange(change stateChange) string {
	if change.toEarlier {
		return change.name + ":earlier"
	}
	return change.name + ":none"
}

func TestTheCheapestCureIsFound(t *testing.T) {
	var names []string
	for _, file := range stateFiles {
		names = append(names, file.name, file.name+earlierSuffix)
	}
	candidates := possibleChanges(stateDirWith(t, names...), false)

	// In each case's state, a file is "" as it is, or else "earlier" or "none".
	for name, c := range map[string]struct {
		starts func(state map[string]string) bool
		want   string
	}{
		"nothing is wrong": {func(map[string]string) bool { return true }, ""},
		"the last save is damaged": {
			func(s map[string]string) bool { return s["node_state"] != "" }, "node_state:earlier",
		},
		"either of two files will do": {
			func(s map[string]string) bool { return s["resv_state"] == "none" || s["node_state"] == "none" }, "resv_state:none",
		},
		"several are damaged": {
			func(s map[string]string) bool {
				return s["job_state"] != "" && s["qos_usage"] == "none" && s["clustername"] != ""
			},
			"job_state:earlier qos_usage:none clustername:earlier",
		},
		"only the loss of the queue would do": {func(s map[string]string) bool { return s["job_state"] == "none" }, string(noCureFound)},
	} {
		cure, err := findCure(candidates, func(changes []stateChange) (bool, error) {
			state := map[string]string{}
			for _, change := range changes {
				_, state[change.name], _ = strings.Cut(describeChange(change), ":")
			}
			return c.starts(state), nil
		})
		var got []string
		for _, change := range cure {
			got = append(got, describeChange(change))
		}
		if err != nil {
			got = append(got, err.Error())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestATrialThatCannotRunBlamesNoFile(t *testing.T) {
	broken := errors.New("no room")
	cure, err := findCure(possibleChanges(stateDirWith(t, "node_state"), false), func(changes []stateChange) (bool, error) {
		if len(changes) == 0 {
			return false, broken
		}
		return true, nil
	})
	if len(cure) > 0 || !errors.Is(err, broken) {
		t.Errorf("got %v and %v", cure, err)
	}
}

func TestAChangeErasesNothing(t *testing.T) {
	const aside = "set-aside.19700101-000000.node_state"
	for toEarlier, want := range map[bool]string{
		true:  "node_state=node_state.old " + aside + "=node_state",
		false: aside + "=node_state " + aside + ".old=node_state.old",
	} {
		dir := stateDirWith(t, "node_state", "node_state.old")
		if _, err := (stateChange{stateFile{name: "node_state"}, toEarlier}).apply(dir, time.Unix(0, 0)); err != nil {
			t.Fatal(err)
		}
		var got []string
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			content, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
			got = append(got, entry.Name()+"="+string(content))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

package slurm

import (
	"context"
	"fmt"
	"io"
	"testing"
)

// printing is a Runner whose every program prints the same.
type printing string

func (p printing) Run(_ context.Context, _ []string, stdout, _ io.Writer) (int, error) {
	_, err := io.WriteString(stdout, string(p))
	return 0, err
}

func TestRunsAreOfScriptsThatShouldHaveStarted(t *testing.T) {
	runs := scriptsOf(parsed(t,
		row{"JobArrayId": "7"}, row{"JobArrayId": "8_2"}, row{"JobArrayId": "20+0"}, row{"JobArrayId": "20+1"},
		row{"JobArrayId": "30", "State": "CONFIGURING"}, row{"JobArrayId": "31", "BatchFlag": "0"}, row{"JobArrayId": "32", "Requeue": "0"},
		row{"JobArrayId": "33", "Reason": "Prolog"},
		row{"JobArrayId": "40+0"}, row{"JobArrayId": "40+1", "State": "CONFIGURING"},
		row{"JobArrayId": "50+0"}, row{"JobArrayId": "50+1", "Reason": "Prolog"},
	))
	var got []JobRef
	for _, run := range runs {
		got = append(got, run.Ref)
	}
	if want := "[7 8_2 20 32]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestStepsThatCannotBeReadAreNotAbsent(t *testing.T) {
	for said, want := range map[printing]string{
		"Active Steps             = NONE\nActual CPUs = 2\n": "map[] false",
		"Active Steps             = 7, 7.0, 9.extern\n":      "map[7:true 9:true] false",
		"Active Steps             = 7, s8FXJ4.0\n":           "map[] true",
		"": "map[] true",
	} {
		if jobs, err := JobsWithSteps(t.Context(), said); fmt.Sprint(jobs, err != nil) != want {
			t.Errorf("%q: got %v, %v; want %s", said, jobs, err, want)
		}
	}
}

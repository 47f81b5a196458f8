package scaler

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// answers is a Runner that prints the answer whose key is in the command.
type answers map[string]string

func (a answers) Run(_ context.Context, args []string, stdout, _ io.Writer) (int, error) {
	for word, answer := range a {
		if strings.Contains(strings.Join(args, " "), word) {
			_, err := io.WriteString(stdout, inFormat(args, answer))
			return 0, err
		}
	}
	return 1, nil
}

// inFormat has squeue print a running job 7 that started at the given time, in the columns that were asked for.
func inFormat(args []string, answer string) (line string) {
	option := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--Format=") })
	if option < 0 || answer == "" {
		return answer
	}
	format := strings.TrimPrefix(args[option], "--Format=")
	cells := map[string]string{"JobId": "7", "JobArrayId": "7", "State": "RUNNING", "BatchHost": "grp-1", "StartTime": answer}
	for column := range strings.SplitSeq(format, ",") {
		name, separator, _ := strings.Cut(column, ":0")
		line += cells[name] + separator
	}
	return line + "\n"
}

func TestOnlyARunThatStaysMissingIsLost(t *testing.T) {
	const first, second = "1000", "1020"
	type look struct {
		second            int64
		runs, boot, steps string
	}
	for name, c := range map[string]struct {
		looks  []look
		isLost bool
	}{
		"missing for long":           {[]look{{10, first, "a", "NONE"}, {30, first, "a", "8"}}, true},
		"missing only briefly":       {[]look{{10, first, "a", "NONE"}, {29, first, "a", "NONE"}}, false},
		"slow to start":              {[]look{{10, first, "a", "NONE"}, {30, first, "a", "7"}}, false},
		"ended meanwhile":            {[]look{{10, first, "a", "NONE"}, {30, "", "a", "NONE"}}, false},
		"started anew":               {[]look{{10, first, "a", "NONE"}, {30, second, "a", "NONE"}}, false},
		"on a silent node":           {[]look{{10, first, "a", "NONE"}, {30, first, "a", ""}}, false},
		"seen under this controller": {[]look{{10, first, "a", "7"}, {20, first, "a", "NONE"}, {50, first, "a", "NONE"}}, false},
		"seen under an earlier one":  {[]look{{10, first, "a", "7"}, {20, first, "b", "NONE"}, {50, first, "c", "NONE"}}, true},
	} {
		var search lostRunSearch
		var lost []slurm.Script
		for _, l := range c.looks {
			lost = slices.Concat(lost, must(search.look(t.Context(), time.Unix(1000+l.second, 0),
				answers{"squeue": l.runs, "BOOT_TIME": l.boot},
				func(string) slurm.Runner { return answers{"show slurmd": "Active Steps = " + l.steps + "\n"} })))
		}
		if len(lost) > 0 != c.isLost {
			t.Errorf("%s: the lost runs are %v", name, lost)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

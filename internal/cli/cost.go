package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/pcs/history"
)

func costCommand() *cobra.Command {
	var request client.CostsRequest
	var since, until string
	var asCSV bool
	cmd := &cobra.Command{
		Use:   "cost [CLUSTER] [--by cluster|group|instance|queue|user|job]",
		Short: "Show what nodes have cost, and which jobs used them",
		Long: `Shows what instances have cost at their types' hourly prices, in US dollars, also
in clusters that have been deleted. A job pays for its largest share of its
nodes' cores, memory or GPUs. The rest is boot and idle time.

A time is a month (2026-01), a day (2026-01-31), a moment (2026-01-31T09:00:00+01:00),
or how long ago it was (90m, 12h, 7d). Months and days begin at midnight in UTC.`,
		Example: "  muster cost\n  muster cost demo --by job --since 24h --top 10\n  muster cost --by user --since 2026-01 --until 2026-02 --csv",
		Args:    needsArgs(0, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case wantsJSON(cmd) && asCSV:
				return errors.New("--json and --csv are two forms of the same report; give one")
			case request.Limit < 0 || request.Limit > math.MaxInt32:
				return fmt.Errorf("--top must be a number of rows, not %d", request.Limit)
			}
			now := time.Now()
			if request.Since, err = parseMoment("--since", since, now); err != nil {
				return err
			}
			if request.Until, err = parseMoment("--until", until, now); err != nil {
				return err
			}
			request.Cluster = strings.Join(args, "")
			report, err := call(cmd.Context(), client.GetCosts, request)
			if err != nil {
				return err
			}
			if !asCSV {
				return show(cmd, report, describeCosts(report))
			}
			for _, remark := range costRemarks(report) {
				cmd.PrintErrln(remark)
			}
			return report.WriteCSV(cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&request.By), "by", string(history.ByCluster), "what the rows are: cluster, group, instance, queue, user or job")
	flags.StringVar(&since, "since", "", "the `time` at which the period begins (default: all that is kept)")
	flags.StringVar(&until, "until", "", "the `time` at which the period ends (default: now)")
	flags.IntVar(&request.Limit, "top", 0, "show only the `N` dearest rows")
	flags.BoolVar(&asCSV, "csv", false, "print CSV")
	return withJSON(cmd)
}

// parseMoment returns a time in RFC 3339's form, or "" for none.
func parseMoment(flag, text string, now time.Time) (string, error) {
	if text == "" {
		return "", nil
	}
	for _, layout := range []string{"2006-01", time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.Format(time.RFC3339Nano), nil
		}
	}
	ago, err := parseSpan(text)
	if err != nil || ago < 0 {
		return "", fmt.Errorf("%s: %.40q is not a time; give one such as 2026-01, 2026-01-31, 2026-01-31T09:00:00Z, 12h or 7d", flag, text)
	}
	return now.Add(-ago).UTC().Format(time.RFC3339Nano), nil
}

func describeCosts(report history.CostReport) string {
	var text strings.Builder
	period := "until " + report.Until.UTC().Format(time.DateTime)
	if !report.Since.IsZero() {
		period = "from " + report.Since.UTC().Format(time.DateTime) + " " + period
	}
	if len(report.Rows) == 0 {
		fmt.Fprintf(&text, "No instance ran %s UTC.\n", period)
	} else {
		fmt.Fprintf(&text, "US dollars, %s UTC\n\n", period)
		text.WriteString(costTable(report))
	}
	remarks := each(report.Budgets, describeBudget)
	remarks = append(remarks, costRemarks(report)...)
	if len(remarks) > 0 {
		text.WriteString("\n" + strings.Join(remarks, "\n") + "\n")
	}
	return text.String()
}

// maxCellRunes keeps one long name from making every row of a table as long.
const maxCellRunes = 60

func costTable(report history.CostReport) string {
	// Four places show a short job's cost, where cents would not.
	dollars := func(m cost.Money) string { return strconv.FormatFloat(m.Dollars(), 'f', 4, 64) }
	width := len(dollars(report.Total.Total))
	figures := func(b cost.Breakdown) (cells []string) {
		for _, m := range []cost.Money{b.Jobs, b.Boot, b.Idle, b.Total} {
			cells = append(cells, fmt.Sprintf("%*s", width, dollars(m)))
		}
		return cells
	}
	var header []string
	var rows [][]string
	columns := append([]history.Column{clusterColumn(report.Rows)}, report.By.Columns()...)
	for _, column := range columns {
		header = append(header, strings.ToUpper(column.Name))
	}
	for _, name := range []string{"JOBS", "BOOT", "IDLE", "TOTAL"} {
		header = append(header, fmt.Sprintf("%*s", width, name))
	}
	for _, row := range report.Rows {
		var cells []string
		for _, column := range columns {
			cell := []rune(column.Cell(row.Subject))
			if len(cell) > maxCellRunes {
				cell = append(cell[:maxCellRunes-1], '…')
			}
			cells = append(cells, string(cell))
		}
		rows = append(rows, append(cells, figures(row.Breakdown)...))
	}
	total := append([]string{"Total"}, make([]string, len(columns)-1)...)
	return table(append(rows, append(total, figures(report.Total)...)), header...)
}

// clusterColumn adds the id to a name that several clusters have had.
func clusterColumn(rows []history.CostRow) history.Column {
	ids, shared := map[string]string{}, map[string]bool{}
	for _, row := range rows {
		if id, seen := ids[row.Cluster]; seen && id != row.ClusterID {
			shared[row.Cluster] = true
		}
		ids[row.Cluster] = row.ClusterID
	}
	return history.Column{Name: "cluster", Cell: func(s history.Subject) string {
		if shared[s.Cluster] {
			return s.Cluster + " (" + s.ClusterID + ")"
		}
		return s.Cluster
	}}
}

func costRemarks(report history.CostReport) (remarks []string) {
	if report.Omitted > 0 {
		remarks = append(remarks, fmt.Sprintf("Rows left out by --top: %d.", report.Omitted))
	}
	for _, notice := range report.Notices {
		remarks = append(remarks, "Notice: "+printable(notice))
	}
	return remarks
}

func describeBudget(b history.Budget) string {
	line := fmt.Sprintf("Budget: %s has spent %s of %s", b.Owner(), b.Spent, cost.Budget{Limit: b.Limit, Period: b.Period})
	if b.Reached {
		return line + ", so it launches no node; raise or remove its tag muster:budget"
	}
	return line
}

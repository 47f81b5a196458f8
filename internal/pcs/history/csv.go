package history

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster-hpc/muster/internal/pcs/cost"
)

// Column is a text column of a CostReport.
type Column struct {
	Name string
	Cell func(Subject) string
}

// Columns returns the columns that say what a row of the dimension is about, after its cluster.
func (d Dimension) Columns() []Column {
	// The brackets keep this apart from any queue's or user's name.
	orOverhead := func(s Subject, name string) string {
		if s.Overhead {
			return "(boot and idle)"
		}
		return name
	}
	group := Column{"group", func(s Subject) string { return s.Group }}
	switch d {
	case ByGroup:
		return []Column{group}
	case ByInstance:
		return []Column{
			group,
			{"node", func(s Subject) string { return s.Node }},
			{"instance", func(s Subject) string { return s.InstanceID }},
		}
	case ByQueue:
		return []Column{{"queue", func(s Subject) string { return orOverhead(s, s.Queue) }}}
	case ByUser:
		return []Column{{"user", func(s Subject) string { return orOverhead(s, s.User) }}}
	case ByJob:
		return []Column{
			{"job", func(s Subject) string { return orOverhead(s, strconv.Itoa(s.JobID)) }},
			{"name", func(s Subject) string { return s.JobName }},
			{"user", func(s Subject) string { return s.User }},
			{"queue", func(s Subject) string { return s.Queue }},
		}
	}
	return nil
}

// WriteCSV writes a header and the rows, with amounts in dollars and no row of totals.
func (r CostReport) WriteCSV(w io.Writer) error {
	columns := append([]Column{
		{"cluster", func(s Subject) string { return s.Cluster }},
		{"cluster_id", func(s Subject) string { return s.ClusterID }},
	}, r.By.Columns()...)
	lines := make([][]string, 1, 1+len(r.Rows))
	for _, column := range columns {
		lines[0] = append(lines[0], column.Name)
	}
	lines[0] = append(lines[0], "jobs_usd", "boot_usd", "idle_usd", "total_usd")
	for _, row := range r.Rows {
		var cells []string
		for _, column := range columns {
			cells = append(cells, asText(column.Cell(row.Subject)))
		}
		for _, amount := range []cost.Money{row.Jobs, row.Boot, row.Idle, row.Total} {
			cells = append(cells, amount.Decimal())
		}
		lines = append(lines, cells)
	}
	return csv.NewWriter(w).WriteAll(lines)
}

// asText keeps a spreadsheet from taking a cell for a formula, and a terminal from
// acting on it. Some spreadsheets split at semicolons, so a cell may begin after one.
func asText(cell string) string {
	parts := strings.Split(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, cell), ";")
	for i, part := range parts {
		if start := strings.TrimLeft(strings.TrimSpace(part), `" `); start != "" && strings.ContainsAny(start[:1], "=+-@") {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

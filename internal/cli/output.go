package cli

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-hpc/muster/internal/api/client"
)

// withJSON gives a command the flag --json.
func withJSON(cmd *cobra.Command) *cobra.Command { return withJSONUsage(cmd, "print JSON") }

func withJSONUsage(cmd *cobra.Command, usage string) *cobra.Command {
	cmd.Flags().Bool("json", false, usage)
	return cmd
}

func wantsJSON(cmd *cobra.Command) bool {
	wanted, _ := cmd.Flags().GetBool("json") // false for a command without the flag
	return wanted
}

func printJSON(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// show prints a command's result: value under --json, and otherwise text.
func show(cmd *cobra.Command, value any, text string) error {
	if wantsJSON(cmd) {
		return printJSON(cmd.OutOrStdout(), value)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	return err
}

func table(rows [][]string, header ...string) string {
	if header != nil {
		rows = append([][]string{header}, rows...)
	}
	var text strings.Builder
	aligned := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = io.WriteString(aligned, strings.Join(each(row, printable), "\t")+"\n") // a Builder never fails
	}
	_ = aligned.Flush()
	return text.String()
}

// terminalSize reports whether out is a terminal that can be drawn on, and its size.
func terminalSize(out io.Writer) (columns, rows int, isTerminal bool) {
	file, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return 0, 0, false
	}
	columns, rows, _ = term.GetSize(int(file.Fd())) // a serial line has none
	return cmp.Or(max(columns, 0), 80), cmp.Or(max(rows, 0), 24), true
}

// printable keeps users' text, such as a job's name, from driving the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}

var colourCodes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;]*[mK]`) })

// printableOutput is printable for a line that a script wrote, without its end and its colours.
func printableOutput(line string) string {
	line = colourCodes().ReplaceAllString(strings.TrimRight(line, "\r\n"), "")
	return printable(strings.ReplaceAll(line, "\t", "    "))
}

// maxNamesShown is how many names a line lists. JSON has them all.
const maxNamesShown = 6

func shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:max(most-3, 0)]) + "..."
	}
	return text
}

// printableLines is printable for text of several lines.
func printableLines(text string) string {
	return strings.Join(each(strings.Split(text, "\n"), printable), "\n")
}

func printPlan(cmd *cobra.Command, plan client.Plan) error {
	var r report
	r.plan(plan)
	return show(cmd, plan, r.String())
}

func each[T any](items []T, name func(T) string) (names []string) {
	for _, item := range items {
		names = append(names, name(item))
	}
	return names
}

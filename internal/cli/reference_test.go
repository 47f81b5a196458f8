package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var update = flag.Bool("update", false, "rewrite the generated pages in docs/")

func visitCommands(cmd *cobra.Command, visit func(*cobra.Command)) {
	for _, child := range cmd.Commands() {
		if !child.Hidden {
			visit(child)
			visitCommands(child, visit)
		}
	}
}

func TestEveryCommandHasAnExampleOfItself(t *testing.T) {
	visitCommands(rootCommand(), func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("the help of `%s` has no example of it", cmd.CommandPath())
		}
	})
}

func TestCommandReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/reference/commands.md"
	var page strings.Builder
	page.WriteString("# Commands\n\n`make generate` writes this page from the commands' help. A command that fails exits with a status other than 0.\n")
	visitCommands(rootCommand(), func(cmd *cobra.Command) {
		if cmd.HasSubCommands() && !cmd.Runnable() {
			return
		}
		usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
		fmt.Fprintf(&page, "\n## %s\n\n%s.\n\n```\n%s\n", cmd.CommandPath(), cmd.Short, usage)
		if cmd.Long != "" {
			fmt.Fprintf(&page, "\n%s\n", cmd.Long)
		}
		if flags := cmd.NonInheritedFlags().FlagUsages(); flags != "" {
			fmt.Fprintf(&page, "\n%s", flags)
		}
		fmt.Fprintf(&page, "\nFor example:\n%s\n```\n", cmd.Example)
	})
	if *update {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if have, _ := os.ReadFile(path); string(have) != page.String() {
		t.Errorf("%s is out of date; run `make generate`", path)
	}
}

func TestArgumentWords(t *testing.T) {
	for use, want := range map[string][]string{
		"exec CLUSTER [--node NODE] [--user USER] -- COMMAND...": {"CLUSTER"},
		"logs [-f] CLUSTER NODE":                                 {"CLUSTER", "NODE"},
		"deploy FILE --stack NAME [-p KEY=VALUE]... [--plan]":    {"FILE"},
		"stacks [STACK [--follow]]":                              {"STACK"},
		"why CLUSTER JOB|GROUP":                                  {"CLUSTER", "JOB|GROUP"},
		"rm IMAGE...":                                            {"IMAGE..."},
		"version":                                                nil,
	} {
		if got := argumentWords(use); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", use, got, want)
		}
	}
}

func TestRedrawFitsTheScreen(t *testing.T) {
	screen := redraw(strings.Repeat(strings.Repeat("x", 50)+"\n", 10), 30, 5)
	if lines := strings.Split(screen, "\n"); len(lines) != 5 || strings.Count(lines[0], "x") >= 30 || !strings.Contains(lines[3], "7 more lines") {
		t.Errorf("%q", screen)
	}
}

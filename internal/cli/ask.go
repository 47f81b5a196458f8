package cli

import (
	"bufio"
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// withYes gives a command the flag --yes, which answers its question in advance.
func withYes(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP("yes", "y", false, "do not ask")
	return cmd
}

// willAsk reports whether there is a person to ask: a terminal, and no --yes.
func willAsk(cmd *cobra.Command) bool {
	yes, _ := cmd.Flags().GetBool("yes") // false for a command without the flag
	return !yes && term.IsTerminal(int(os.Stdin.Fd()))
}

// mayProceed asks a question such as "Delete the stack demo?". With nobody to ask, the answer is yes.
func mayProceed(cmd *cobra.Command, question string) bool {
	if !willAsk(cmd) {
		return true
	}
	cmd.PrintErrf("%s [y/N] ", question)
	return agrees(cmd.Context(), os.Stdin)
}

func agrees(ctx context.Context, keyboard io.Reader) bool {
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(keyboard).ReadString('\n') // no answer is no
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-typed:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}

package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-hpc/muster/internal/api/client"
)

func consoleCommand() *cobra.Command {
	var noOpen bool
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Open the web console, with a link that signs one browser in",
		Long: `Prints a link to the web console and, at a terminal on a desktop, opens it.
The link works once, within two minutes. The browser then has the rights of the
key that this command used.`,
		Example: "  muster console\n  muster console --no-open",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := connect(cmd.Context())
			if err != nil {
				return err
			}
			link, err := client.GetConsoleLink.Call(cmd.Context(), c, client.Empty{})
			if err != nil {
				return err
			}
			address := c.Endpoint + link.Path
			if wantsJSON(cmd) {
				return printJSON(cmd.OutOrStdout(), struct {
					URL       string    `json:"url"`
					ExpiresAt time.Time `json:"expiresAt"`
				}{address, link.ExpiresAt})
			}
			if _, err := fmt.Fprintln(cmd.OutOrStdout(), address); err != nil || !term.IsTerminal(int(os.Stdout.Fd())) {
				return err
			}
			cmd.PrintErrln("This link works once, within two minutes.")
			if !noOpen {
				err = openInBrowser(cmd.Context(), address)
			}
			if noOpen || err != nil {
				cmd.PrintErr(c.routeFromElsewhere(link))
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "only print the link")
	return withJSONUsage(cmd, "print JSON, and open nothing")
}

// routeFromElsewhere tells a browser on another machine how to reach a link on loopback.
func (c connection) routeFromElsewhere(link client.ConsoleLink) string {
	endpoint, err := url.Parse(c.Endpoint)
	switch {
	case c.remote || err != nil:
		return ""
	case c.server.Secure.URL != "":
		return "From another machine, use " + c.server.Secure.URL + link.Path + "\n"
	}
	host, _ := os.Hostname() // the hint stands without it
	return fmt.Sprintf("From another machine, first run: ssh -N -L %s:%s %s\n", endpoint.Port(), endpoint.Host, cmp.Or(host, "HOST"))
}

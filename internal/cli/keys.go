package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
)

func keysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "keys",
		Short:   "Add, list and revoke the keys that sign requests",
		Example: "  muster keys add grafana --read-only",
	}
	cmd.AddCommand(addKeyCommand(), listKeysCommand(), revokeKeyCommand(), authorityCommand())
	return cmd
}

func addKeyCommand() *cobra.Command {
	var readOnly bool
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Add a key, and print the variables that use it",
		Long: `Adds a key, and prints the variables that point AWS clients and this command at
the server with it. The secret is not shown again.

A key may do anything, unless it is read-only: then it may describe and list,
and may not change anything, run commands or read secrets.`,
		Example: "  muster keys add ci > ci.env\n  muster keys add grafana --read-only",
		Args:    needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := connect(cmd.Context())
			if err != nil {
				return err
			}
			key, err := client.AddKey.Call(cmd.Context(), c, client.AddKeyRequest{Name: args[0], ReadOnly: readOnly})
			if err != nil {
				return err
			}
			if wantsJSON(cmd) {
				return printJSON(cmd.OutOrStdout(), key)
			}
			if c.server.Secure.Authority != "" {
				cmd.PrintErrln("Its user also needs the output of `muster keys authority`, in a file that AWS_CA_BUNDLE names.")
			}
			c.AccessKeyID, c.SecretAccessKey = key.AccessKeyID, key.SecretAccessKey
			if !c.remote {
				c.Endpoint = cmp.Or(c.server.Secure.URL, c.Endpoint)
			}
			return printExports(cmd.OutOrStdout(), append(c.variables(), [2]string{endpointVariable, c.Endpoint}))
		},
	}
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "let the key look and not act")
	return withJSON(cmd)
}

func listKeysCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list",
		Short:   "List the keys, without their secrets",
		Example: "  muster keys list",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reply, err := call(cmd.Context(), client.ListKeys, client.Empty{})
			if err != nil {
				return err
			}
			var rows [][]string
			for _, key := range reply.Keys {
				rights, added := "full", "at the first start"
				if key.ReadOnly {
					rights = "read-only"
				}
				if !key.CreatedAt.IsZero() {
					added = key.CreatedAt.Local().Format(time.DateTime)
				}
				rows = append(rows, []string{key.Name, key.AccessKeyID, rights, added})
			}
			return show(cmd, reply.Keys, table(rows, "NAME", "ID", "RIGHTS", "ADDED"))
		},
	})
}

func revokeKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke KEY",
		Short:   "Revoke a key, by its name or id, with its temporary keys, shells and console sessions",
		Example: "  muster keys revoke ci",
		Args:    needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := call(cmd.Context(), client.RevokeKey, client.RevokeKeyRequest{Key: args[0]}); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "The key %s is revoked.\n", args[0])
			return err
		},
	}
}

func authorityCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "authority",
		Short:   "Print the certificate that clients of the TLS port must trust",
		Example: "  muster keys authority > muster-ca.pem",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := connect(cmd.Context())
			switch {
			case err != nil:
				return err
			case c.server.Secure.URL == "":
				return errors.New("the server has no TLS port; set tls.listen and tls.names in muster.yaml")
			case c.server.Secure.Authority == "":
				return errors.New("the server's certificate is the one in tls.certFile; clients must trust whoever issued that")
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), c.server.Secure.Authority)
			return err
		},
	}
}

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-hpc/muster/internal/provider/image"
)

func imagePushCommand() *cobra.Command {
	var plainHTTP bool
	cmd := &cobra.Command{
		Use:   "push IMAGE HOST/REPOSITORY[:TAG]",
		Short: "Send an image, with Muster in it, to a registry for Kubernetes",
		Long: `Adds this muster binary to an image, and sends the result to a registry. Nodes
on Kubernetes run it, and so does the Helm chart's server. Logins come from
Docker's or Podman's configuration. Without a tag, the content gives one.

Progress goes to standard error and the image's reference to standard output.`,
		Example: `  muster image push default registry.example.com/hpc/muster
  muster image push science registry.example.com/hpc/science:2`,
		Args: needsArgs(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := image.ParseTarget(args[1], plainHTTP)
			if err != nil {
				return err
			}
			portable, err := openPortable(args[0])
			if err != nil {
				return err
			}
			defer portable.Close()
			reference, err := portable.Push(cmd.Context(), target, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			cmd.PrintErr(settingsFor(portable.From, reference))
			_, err = fmt.Fprintln(cmd.OutOrStdout(), reference)
			return err
		},
	}
	cmd.Flags().BoolVar(&plainHTTP, "plain-http", false, "use HTTP if the registry has no TLS")
	return cmd
}

func imageExportCommand() *cobra.Command {
	var as string
	cmd := &cobra.Command{
		Use:   "export IMAGE FILE",
		Short: "Write an image, with Muster in it, to a file for Kubernetes",
		Long: `Adds this muster binary to an image, and writes the result as "docker save"
would, for a Kubernetes that has no registry. Import it on each machine.

The image's reference goes to standard output. With - for FILE, the image does.`,
		Example: `  muster image export default muster.tar
  muster image export default - | ssh root@server1 k3s ctr images import -`,
		Args: needsArgs(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			portable, err := openPortable(args[0])
			if err != nil {
				return err
			}
			defer portable.Close()
			target, err := image.ParseTarget(cmp.Or(as, "localhost/muster/"+portable.From.Name), false)
			if err != nil {
				return fmt.Errorf("--as: %w", err)
			}
			if args[1] != "-" {
				return exportToFile(cmd, portable, target, args[1])
			}
			if term.IsTerminal(int(os.Stdout.Fd())) {
				return errors.New("standard output is a terminal; name a file, or pipe the image to a command")
			}
			reference, err := portable.Export(cmd.Context(), target, cmd.OutOrStdout())
			if err == nil {
				cmd.PrintErr(settingsFor(portable.From, reference))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&as, "as", "", "the image's `HOST/REPOSITORY[:TAG]` once imported (default localhost/muster/NAME)")
	return cmd
}

// exportToFile leaves the whole image at path, or what was there before.
func exportToFile(cmd *cobra.Command, portable *image.Portable, target image.Target, path string) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s exists and is not a regular file; name a file, or - for standard output", path)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o644))
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer func() { _ = file.Cleanup() }()
	reference, err := portable.Export(cmd.Context(), target, file)
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	cmd.PrintErr(settingsFor(portable.From, reference))
	_, err = fmt.Fprintln(cmd.OutOrStdout(), reference)
	return err
}

func openPortable(idOrName string) (*image.Portable, error) {
	store, err := openImageStore()
	if err != nil {
		return nil, err
	}
	// This is the running program even if an upgrade has replaced its file.
	return store.Portable(idOrName, "/proc/self/exe")
}

// settingsFor returns the lines that make the Kubernetes provider use an image.
func settingsFor(from image.Image, reference string) string {
	const heading = "For muster.yaml:\n\nkubernetes:\n"
	if from.ID != image.DefaultID {
		return fmt.Sprintf(heading+"  images:\n    %s: %s\n\n", from.ID, reference)
	}
	return fmt.Sprintf(heading+"  image: %s\n  slurmVersion: %q\n  architecture: %s\n\n", reference, from.SlurmVersion, from.Architecture)
}

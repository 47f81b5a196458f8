package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/config"
)

func imageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "image",
		Short: "Build, import, list, push and remove node images (AMIs)",
		// Without these, cobra answers a mistyped subcommand with help and success.
		Example: "  muster image list",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(imageBuildCommand(), imageImportCommand(), imageListCommand(), imagePushCommand(), imageExportCommand(), imageRemoveCommand())
	return cmd
}

func imageBuildCommand() *cobra.Command {
	var opts image.BuildOptions
	var scripts []string
	cmd := &cobra.Command{
		Use:   "build [default|systemd]",
		Short: "Build a stock image, or a new image on top of another",
		Long: `Without flags, builds a stock image unless it is cached: "default", or
"systemd", which boots systemd for scripts that use systemctl. With --refresh,
installs Debian's newest updates in the stock images.

With --name, installs the packages and then runs the script, as root, on top of
the base image. Progress goes to standard error and the image's id to standard
output.`,
		Example: `  muster image build
  muster image build systemd
  muster image build --refresh
  muster image build --name science --package gfortran --package python3-numpy
  muster image build --name solver --from science --script install.sh`,
		Args: needsArgs(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			given := cmd.Flags().Changed
			own := given("name") || given("from") || given("package") || given("script")
			stock := image.DefaultName
			if len(args) > 0 {
				stock = args[0]
				if own {
					return fmt.Errorf("a stock image takes no flags but --refresh; name a new image with --name, and its base with --from %s", stock)
				}
			}
			if given("from") && opts.From == "" {
				return errors.New("--from is empty; name an image or leave it out")
			}
			if given("script") {
				if len(scripts) != 1 || scripts[0] == "" {
					return errors.New("--script takes one file; join several into one, or build an image for each with --from")
				}
				opts.Script = scripts[0]
			}
			store, err := openImageStore()
			if err != nil {
				return err
			}
			var img image.Image
			if opts.Refresh && !own {
				if err := refreshStock(cmd, store, stock); err != nil {
					return err
				}
			}
			if own {
				img, err = store.Build(cmd.Context(), opts, cmd.ErrOrStderr())
			} else {
				img, err = store.EnsureStock(cmd.Context(), stock, cmd.ErrOrStderr())
			}
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), img.ID)
			return err
		},
	}
	cmd.Flags().StringVar(&opts.Name, "name", "", "`NAME` of the new image")
	cmd.Flags().StringVar(&opts.From, "from", "", "name or id of the base `IMAGE` (default: the stock image)")
	cmd.Flags().BoolVar(&opts.Refresh, "refresh", false, "install Debian's newest updates: in the stock images, or with --name in the new one")
	cmd.Flags().StringSliceVar(&opts.Packages, "package", nil, "Debian `PACKAGE` to install; repeat it, or separate by commas")
	cmd.Flags().StringArrayVar(&scripts, "script", nil, "`FILE` to run as root after the packages are installed")
	return cmd
}

func refreshStock(cmd *cobra.Command, store *image.Store, name string) error {
	if !image.IsStock(name) {
		return fmt.Errorf("%s is not a stock image; to refresh one of your own, run `muster image build --refresh --from %[1]s --name NEW`", name)
	}
	if _, err := store.Refresh(cmd.Context(), cmd.ErrOrStderr()); err != nil {
		return err
	}
	cmd.PrintErrln("New instances get the updates. Running ones keep their files until they are replaced, as by `muster replace CLUSTER NODE`;\n" +
		"`muster replace CLUSTER login --now` replaces the one whose sshd you may have published.")
	return nil
}

func imageImportCommand() *cobra.Command {
	var opts image.ImportOptions
	cmd := &cobra.Command{
		Use:   "import SOURCE --name NAME",
		Short: "Import an OCI image that has Slurm",
		Long: `Imports an image from an OCI layout (a folder or a tar file), a file from
"docker save", or a registry, and says what it lacks to be a node.

Progress and notices go to standard error and the image's id to standard output.`,
		Example: `  muster image import node.tar --name node
  muster image import registry.example.com/team/node:1.2 --name node --systemd`,
		Args: needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, err := openImageStore()
			if err != nil {
				return err
			}
			opts.Source = args[0]
			img, err := store.Import(cmd.Context(), opts, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), img.ID)
			return err
		},
	}
	cmd.Flags().StringVar(&opts.Name, "name", "", "`NAME` of the new image")
	cmd.Flags().StringVar(&opts.Ref, "ref", "", "`NAME` of the image to take from a folder or file that holds several")
	cmd.Flags().BoolVar(&opts.Systemd, "systemd", false, "make the image's nodes boot systemd")
	return cmd
}

func imageListCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the images",
		Example: "  muster image list --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, err := openImageStore()
			if err != nil {
				return err
			}
			images, err := store.List()
			if err != nil {
				return err
			}
			if len(images) == 0 && !wantsJSON(cmd) {
				cmd.PrintErrln("No images yet; `muster image build` builds the stock image.")
				return nil
			}
			var rows [][]string
			for _, img := range images {
				rows = append(rows, []string{
					img.Name, img.ID, img.SlurmVersion, img.Architecture,
					humanize.Bytes(uint64(img.SizeBytes)), img.CreatedAt.Local().Format(time.DateTime),
				})
			}
			return show(cmd, images, table(rows, "NAME", "ID", "SLURM", "ARCHITECTURE", "SIZE", "CREATED"))
		},
	})
}

func imageRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm IMAGE...",
		Aliases: []string{"remove"},
		Short:   "Remove images that no cluster, group, node or other image needs",
		Example: "  muster image rm my-tools",
		Args:    needsArgs(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, err := openImageStore()
			if err != nil {
				return err
			}
			var errs []error
			for _, name := range args {
				err := store.Remove(name, func(img image.Image) error { return checkUnnamed(cmd.Context(), store, img) })
				if err == nil {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), "Removed image", name)
				}
				errs = append(errs, err)
			}
			return errors.Join(errs...)
		},
	}
}

func openImageStore() (*image.Store, error) {
	paths, err := config.Locate()
	if err != nil {
		return nil, err
	}
	return image.Open(paths.Cache)
}

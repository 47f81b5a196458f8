package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/protocol/mountspec"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

// runHelper is mount.TYPE, with the arguments that mount(8) gives its helpers.
func runHelper(typ string, args []string) error {
	flags := pflag.NewFlagSet("mount."+typ, pflag.ContinueOnError)
	list := flags.StringArrayP("options", "o", nil, "mount options")
	fake := flags.BoolP("fake", "f", false, "check, and mount nothing")
	verbose := flags.BoolP("verbose", "v", false, "say what is mounted")
	flags.BoolP("sloppy", "s", false, "pass over unknown options, as it always does")
	flags.BoolP("no-mtab", "n", false, "leave /etc/mtab alone, as it always does")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() != 2 {
		return fmt.Errorf("usage: mount -t %s [-o OPTIONS] %s TARGET", typ, mountspec.Example(typ, "fs-ID"))
	}
	if os.Geteuid() != 0 {
		return errors.New("only root can mount a file system; use sudo, user data or a lifecycle action")
	}
	from, sourceErr := mountspec.ParseSource(typ, flags.Arg(0))
	chosen, optionsErr := mountspec.ParseOptions(strings.Join(*list, ","))
	target, targetErr := resolveTarget(flags.Arg(1))
	if err := errors.Join(sourceErr, optionsErr, targetErr); err != nil {
		return err
	}
	stored, err := findStorage(from.ID)
	if err != nil {
		return err
	}
	if err := from.Check(stored.label); err != nil || *fake {
		return err
	}

	want := from.MountAt(target, chosen)
	mounted, err := isMounted(want)
	switch {
	case err != nil:
		return err
	case chosen.Remount && !mounted:
		return fmt.Errorf("%s is not mounted on %s; leave out the option remount", from.ID, target)
	case chosen.Remount:
		return stored.restrict(want)
	case mounted: // mount -a cannot tell, so it asks again for every line
		return nil
	}
	if err := stored.bind(want); err != nil {
		return err
	}
	if *verbose {
		fmt.Printf("mount.%s: %s is mounted on %s\n", typ, from.ID, target)
	}
	stored.tellNotices(from.ID, chosen)
	return nil
}

func (s storage) tellNotices(id string, chosen mountspec.Options) {
	if len(chosen.Ignored) > 0 {
		notice.Tell("%s is a local directory, so these mount options have no effect here: %s.", id, strings.Join(chosen.Ignored, ", "))
	}
	if s.readOnly() && !chosen.ReadOnly {
		notice.Tell("%s is mounted read-only; to change that, set writable: true for it under fileSystems in muster.yaml.", id)
	}
	for _, text := range s.label.Notices {
		notice.Tell("%s", text)
	}
}

func resolveTarget(text string) (string, error) {
	target, err := filepath.Abs(text)
	if err == nil {
		target, err = filepath.EvalSymlinks(target)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the mount point %s does not exist; make it first, with mkdir -p", text)
	}
	hidesOurs := mountspec.Within(nodepath.Binary, target) || mountspec.Within(nodepath.Storage, target)
	if err == nil && (hidesOurs || mountspec.Within(target, nodepath.Storage)) {
		return "", fmt.Errorf("a mount on %s would hide Muster's own files in /opt/muster; choose another folder, such as /opt/shared", target)
	}
	return target, err
}

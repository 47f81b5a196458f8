package image

import (
	"cmp"
	"context"
	_ "embed" // the recipe
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/idmap"
)

// ArchiveKeyFingerprint identifies the key that the stock image's packages must be signed with.
const ArchiveKeyFingerprint = "04B54C3CDCA79751B16BC6B5225629DF75B188BD"

var (
	//go:embed stock/bootstrap.sh
	bootstrapScript string
	//go:embed stock/configure.sh
	configureScript string
	// The key is built in because the keyring packages of older hosts predate it.
	//go:embed stock/debian-13-archive-key.asc
	archiveKey string
)

// recipe changes whenever a cached stock image must be built anew.
func recipe() string {
	return digest.FromString(fmt.Sprint(bootstrapScript, configureScript, runtime.GOARCH, idmap.HostBase)).String()
}

// DefaultCached reports whether cacheDir has the tree of the default image,
// which is what takes time and space to build. Unlike Open, it creates no store.
func DefaultCached(cacheDir string) bool {
	s, err := locate(cacheDir)
	if err != nil {
		return false
	}
	e, err := s.find(DefaultName)
	return err == nil && e.recipe() == recipe()
}

// EnsureDefault returns the stock image, and first builds it if it is missing,
// was made to another recipe or has never had Debian's updates. Concurrent callers
// wait for one build. Nodes that run on a replaced image keep its files. progress may be nil.
func (s *Store) EnsureDefault(ctx context.Context, progress io.Writer) (Image, error) {
	return s.ensureDefault(ctx, time.Time{}, progress)
}

func (s *Store) ensureDefault(ctx context.Context, updatedSince time.Time, progress io.Writer) (Image, error) {
	if _, err := s.ensureStock(ctx, DefaultName, recipe(), progress, s.draftStock); err != nil {
		return Image{}, err
	}
	return s.ensureUpdates(ctx, updatedSince, progress)
}

// EnsureUsable brings the stock images up to date for a server, which is better
// off on an outdated image than not running for want of a mirror.
func (s *Store) EnsureUsable(ctx context.Context, progress io.Writer) (Image, error) {
	_, err := s.EnsureDefault(ctx, progress)
	if err == nil {
		err = s.followDefault(ctx, progress)
	}
	img, findErr := s.Get(DefaultName)
	if findErr != nil || ctx.Err() != nil {
		return Image{}, cmp.Or(err, findErr, ctx.Err())
	}
	if err != nil {
		_, _ = fmt.Fprintf(progress, "%v\nNodes go on with the stock image as it is, which may lack Debian's security updates. `muster image build --refresh` tries again.\n", err)
	}
	return img, nil
}

// EnsureStock is EnsureDefault for either stock image, named by its name or id.
func (s *Store) EnsureStock(ctx context.Context, idOrName string, progress io.Writer) (Image, error) {
	switch idOrName {
	case DefaultName, DefaultID:
		return s.EnsureDefault(ctx, progress)
	case SystemdName, SystemdID:
		if e, err := s.find(SystemdName); err == nil && e.recipe() == "" {
			return Image{}, fault.Exists(resource(SystemdName),
				"an image of your own has the name %s, which the stock one needs; remove it with `muster image rm %[1]s`", SystemdName)
		}
		if _, err := s.EnsureDefault(ctx, progress); err != nil {
			return Image{}, err
		}
		return s.ensureSystemd(ctx, progress)
	}
	return Image{}, fault.NotFound(resource(idOrName),
		"the stock images are %s and %s; to build your own, give --name %q with a package or a script", DefaultName, SystemdName, idOrName)
}

// IsStock reports whether an id or a name is that of a stock image.
func IsStock(idOrName string) bool {
	return slices.Contains([]string{DefaultName, DefaultID, SystemdName, SystemdID}, idOrName)
}

// ensureStock builds a stock image, unless the store has it by the same recipe.
func (s *Store) ensureStock(ctx context.Context, name, recipe string, progress io.Writer, makeTree drafter) (Image, error) {
	isCurrent := func(e entry) bool { return e.recipe() == recipe }
	return s.replaceStock(ctx, name, isCurrent, progress, func(ctx context.Context, j *job) (draft, error) {
		d, err := makeTree(ctx, j)
		d.recipe = recipe
		return d, err
	})
}

// drafter does the work of a build.
type drafter func(context.Context, *job) (draft, error)

// replaceStock builds a stock image that is missing or not current, one build at a time.
func (s *Store) replaceStock(ctx context.Context, name string, isCurrent func(entry) bool, progress io.Writer, makeTree drafter) (Image, error) {
	if img, current, err := s.cachedStock(name, isCurrent); current || err != nil {
		return img, err
	}
	if progress == nil {
		progress = io.Discard
	}
	lock := flock.New(s.path(stockLock))
	defer release(lock)
	free, err := lock.TryLock()
	if err == nil && !free {
		_, _ = fmt.Fprintf(progress, "Waiting for another build of the stock image; its log is %s\n", s.path(logsDir, name+".log"))
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return Image{}, fmt.Errorf("wait for the stock image: %w", err)
	}
	if img, current, err := s.cachedStock(name, isCurrent); current || err != nil {
		return img, err
	}

	return s.runJob(ctx, name, progress, func(j *job) (Image, error) {
		d, err := makeTree(ctx, j)
		if err != nil {
			return Image{}, err
		}
		d.name = name
		j.report("Storing the image")
		return s.publish(ctx, j.workspace, d)
	})
}

func (s *Store) cachedStock(name string, isCurrent func(entry) bool) (img Image, current bool, err error) {
	e, err := s.find(name)
	if fault.Is(err, fault.KindNotFound) {
		return Image{}, false, nil
	}
	if err != nil {
		return Image{}, false, err
	}
	return e.image(), isCurrent(e), nil
}

// bootstrap installs Debian and Slurm into a new tree.
func bootstrap(ctx context.Context, j *job) (draft, error) {
	mirror, err := mainArchive.mirror(ctx)
	if err != nil {
		return draft{}, err
	}
	public := withoutPassword(mirror)

	const stage = "stage"
	err = errors.Join(
		os.Mkdir(j.path(stage), 0o700),
		os.WriteFile(j.path(stage, "apt.conf"), hostAptSettings(ctx), 0o600),
		os.WriteFile(j.path(stage, "configure.sh"), []byte(configureScript), 0o600),
		os.WriteFile(j.path(stage, "debian-13-archive-key.asc"), []byte(archiveKey), 0o600),
	)
	if err != nil {
		return draft{}, err
	}

	j.report("Building the stock image, which happens once and takes a few minutes")
	j.report("Installing Debian 13, Slurm and Open MPI from %s", public)
	err = j.run(ctx, command{
		what:    "mmdebstrap",
		script:  bootstrapScript,
		dir:     j.path(stage),
		shifted: idmap.Rootless(),
		env:     append(proxyEnvironment(), "MIRROR="+mirror.String(), "PUBLIC_MIRROR="+public),
	})
	if err != nil {
		return draft{}, fmt.Errorf("%w\nIf %s is at fault, set %s to another mirror", err, public, mirrorVariable)
	}
	output, err := os.ReadFile(j.path(stage, "slurm-version"))
	if err != nil {
		return draft{}, err
	}
	version, err := parseSlurmVersion(string(output))
	d := draft{tree: j.path(stage, "rootfs"), slurmVersion: version}
	if idmap.Rootless() {
		d.rootID = idmap.HostBase
	}
	return d, err
}

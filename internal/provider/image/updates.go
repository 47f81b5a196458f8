package image

import (
	"context"
	_ "embed" // the script
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

// Debian's updates are the top layer of the default image, over the tree that
// the recipe made. A refresh replaces only that layer, so it is quick, and it
// works alike however the tree was made.

//go:embed stock/update.sh
var updateScript string

// noUpdates, as the security mirror, is for a site that cannot reach one.
const noUpdates = "none"

var errNoUpdates = errors.New(securityMirrorVariable + " is " + noUpdates + ", so there are no updates to install; unset it, or name a mirror of debian-security")

func updatesAreOff() bool { return os.Getenv(securityMirrorVariable) == noUpdates }

// updatedAt is when Debian's updates were last installed in the image or its base, or zero.
func (e entry) updatedAt() time.Time {
	at, _ := time.Parse(time.RFC3339, e.manifest.Annotations[annotationUpdated]) // most often there is none
	return at
}

// Refresh installs Debian's newest updates in the default image, and builds the
// systemd image on the result if the store has one. Running instances keep
// their files. progress may be nil.
func (s *Store) Refresh(ctx context.Context, progress io.Writer) (Image, error) {
	if updatesAreOff() {
		return Image{}, errNoUpdates
	}
	// Dates are stored to the second, so this skips only an update that ends later.
	img, err := s.ensureDefault(ctx, time.Now(), progress)
	if err != nil {
		return Image{}, err
	}
	return img, s.followDefault(ctx, progress)
}

// ensureUpdates gives the default image Debian's updates, unless it had them after since.
func (s *Store) ensureUpdates(ctx context.Context, since time.Time, progress io.Writer) (Image, error) {
	isCurrent := func(e entry) bool { return e.updatedAt().After(since) || updatesAreOff() }
	return s.replaceStock(ctx, DefaultName, isCurrent, progress, func(ctx context.Context, j *job) (draft, error) {
		if err := requireRunc(); err != nil {
			return draft{}, err
		}
		stock, lock, err := s.hold(DefaultName)
		if err != nil {
			return draft{}, err
		}
		j.held = append(j.held, lock)
		if !stock.updatedAt().IsZero() {
			layers := stock.manifest.Layers
			stock.manifest.Layers = slices.Clone(layers[:len(layers)-1])
		}
		c, err := newContainer(j, s.lowerDirs(stock), nil, hostAptSettings(ctx))
		if err != nil {
			return draft{}, err
		}
		version, err := customise(ctx, c, BuildOptions{Refresh: true}, nil)
		return draft{
			base: stock.manifest.Layers, tree: c.upper(), rootID: idmap.HostBase,
			slurmVersion: version, recipe: stock.recipe(), updatedAt: time.Now(),
		}, err
	})
}

func installUpdates(ctx context.Context, c *container) error {
	if updatesAreOff() {
		return errNoUpdates
	}
	main, mainErr := mainArchive.mirror(ctx)
	security, securityErr := securityArchive.mirror(ctx)
	if err := errors.Join(mainErr, securityErr); err != nil {
		return err
	}
	c.job.report("Installing Debian's updates from %s and %s", withoutPassword(main), withoutPassword(security))
	// The copy keeps the passwords from a user's script.
	updating := *c
	updating.env = []string{
		"MIRROR=" + main.String(), "PUBLIC_MIRROR=" + withoutPassword(main),
		"SECURITY_MIRROR=" + security.String(), "PUBLIC_SECURITY_MIRROR=" + withoutPassword(security),
	}
	if err := updating.run(ctx, "installing Debian's updates", nil, "/bin/sh", "-euc", updateScript); err != nil {
		return fmt.Errorf("%w\nIf a mirror is at fault, set %s or %s to another; %[3]s=%s builds without updates",
			err, mirrorVariable, securityMirrorVariable, noUpdates)
	}
	return nil
}

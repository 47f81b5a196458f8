package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/provider/image"
)

// staleDays is how long an image may go without Debian's updates before it is called stale.
const staleDays = 30

func daysSince(t time.Time) int { return int(time.Since(t).Hours() / 24) }

func (e exam) stockImage(context.Context) Check {
	const refresh = "muster image build --refresh"
	images, err := e.host.images(e.cache)
	if err != nil {
		return warning(err.Error(), "run `sudo muster doctor`, or set MUSTER_CACHE to another directory")
	}
	i := slices.IndexFunc(images, func(img image.Image) bool { return img.ID == image.DefaultID })
	if i < 0 || !e.host.stockCached(e.cache) {
		return warning("not cached in "+e.cache+"; the first start builds it, which takes a few minutes", "muster image build")
	}
	switch updated := images[i].UpdatedAt; {
	case updated.IsZero():
		return warning("stale: it has none of Debian's security updates", refresh)
	case daysSince(updated) > staleDays:
		return warning(fmt.Sprintf("stale: its security updates are %d days old", daysSince(updated)), refresh)
	default:
		return ok("cached in %s, with Debian's security updates of %s", e.cache, updated.Local().Format(time.DateOnly))
	}
}

// ownImages checks those that were built or imported, which no refresh of the stock image reaches.
func (e exam) ownImages(context.Context) Check {
	images, _ := e.host.images(e.cache) // stockImage tells of an error
	var stale []string
	for _, img := range images {
		switch {
		case image.IsStock(img.ID):
		case img.UpdatedAt.IsZero() && daysSince(img.CreatedAt) > staleDays:
			stale = append(stale, fmt.Sprintf("%s (made %d days ago)", img.Name, daysSince(img.CreatedAt)))
		case !img.UpdatedAt.IsZero() && daysSince(img.UpdatedAt) > staleDays:
			stale = append(stale, fmt.Sprintf("%s (updates %d days old)", img.Name, daysSince(img.UpdatedAt)))
		}
	}
	if len(stale) > 0 {
		return warning("stale: "+strings.Join(stale, ", "),
			"muster image build --refresh --from NAME --name NEW, or import a newer one; then give its groups the new id")
	}
	return ok("none is more than %d days old", staleDays)
}

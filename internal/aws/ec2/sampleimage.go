package ec2

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"time"
)

// SampleImage is one of PCS's sample AMIs, which templates look up by name.
// Here each is another id of the stock image.
type SampleImage struct {
	ID string
	// Family is the name as AWS documents it. Name adds the date, as on AWS.
	Family, Name string
	Architecture string
	// CreatedAt is the month of the Slurm release, so that the newest image is the newest Slurm.
	CreatedAt time.Time
}

// SampleImages returns an image for each system, architecture and Slurm version.
// The ids are the same in every installation and region. The caller must not change the list.
var SampleImages = sync.OnceValue(func() (all []SampleImage) {
	for _, version := range []string{"23.11", "24.05", "24.11", "25.05", "25.11", "26.05"} {
		released, _ := time.Parse("06.01", version)
		for _, system := range []string{"amzn2", "al2023"} {
			for _, architecture := range []string{"x86_64", "arm64"} {
				family := fmt.Sprintf("aws-pcs-sample_ami-%s-%s-slurm-%s", system, architecture, version)
				sum := sha256.Sum256([]byte(family))
				all = append(all, SampleImage{
					ID:     "ami-0" + hex.EncodeToString(sum[:8]),
					Family: family, Name: family + released.Format("-2006-01-02"), Architecture: architecture, CreatedAt: released,
				})
			}
		}
	}
	return all
})

// SampleImageOf returns the sample image that has an id.
func SampleImageOf(amiID string) (SampleImage, bool) {
	all := SampleImages()
	if at := slices.IndexFunc(all, func(s SampleImage) bool { return s.ID == amiID }); at >= 0 {
		return all[at], true
	}
	return SampleImage{}, false
}

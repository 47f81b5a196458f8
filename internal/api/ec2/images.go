package ec2

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
)

// An image of the account's is Amazon's too, so that one with a sample's name is
// found in the sample's place.
const amazon = "amazon"

// sampleOwner is no real account.
const sampleOwner = "000000000001"

type image struct {
	ImageID, Name, Description, Architecture, CreationDate, ImageState string
	ImageOwnerID, ImageOwnerAlias, ImageType, PlatformDetails          string
	RootDeviceType, RootDeviceName, VirtualizationType                 string
	IsPublic                                                           bool
	Tags                                                               []account.Tag `reply:"tagSet"`
}

func (c *call) toImage(i Image, description string) image {
	return image{
		ImageID: i.ID, Name: i.Name, Description: description, Architecture: i.Architecture,
		CreationDate: i.CreatedAt.UTC().Format(query.TimeLayout), ImageState: available,
		ImageOwnerID: account.ID, ImageOwnerAlias: amazon, ImageType: "machine", PlatformDetails: "Linux/UNIX",
		RootDeviceType: "ebs", RootDeviceName: "/dev/xvda", VirtualizationType: "hvm", IsPublic: true, Tags: c.tags(i.ID),
	}
}

func (i image) key() string { return i.ImageID }

func (i image) belongsTo(owner string) bool {
	return owner == i.ImageOwnerAlias || owner == i.ImageOwnerID || owner == "self" && i.ImageOwnerID == account.ID
}

func (i image) attributes() attributes {
	return attributes{
		"image-id": {i.ImageID}, "name": {i.Name}, "description": {i.Description}, "architecture": {i.Architecture},
		"creation-date": {i.CreationDate}, "state": {i.ImageState}, "owner-id": {i.ImageOwnerID}, "owner-alias": {i.ImageOwnerAlias},
		"image-type": {i.ImageType}, "platform-details": {i.PlatformDetails}, "root-device-type": {i.RootDeviceType},
		"virtualization-type": {i.VirtualizationType}, "is-public": flag(i.IsPublic),
	}.withTags(i.Tags)
}

// sampleImages leaves out a sample whose name one of the real images has taken,
// unless it is asked for by id.
func (c *call) sampleImages(wanted []string) (all []image) {
	for _, sample := range ec2.SampleImages() {
		replaced := slices.ContainsFunc(c.images, func(i Image) bool { return strings.HasPrefix(i.Name, sample.Family) })
		if !replaced || slices.Contains(wanted, sample.ID) {
			shown := c.toImage(Image{ID: sample.ID, Name: sample.Name, Architecture: sample.Architecture, CreatedAt: sample.CreatedAt},
				"Name of a PCS sample AMI that stands for Muster's stock image")
			shown.ImageOwnerID = sampleOwner
			all = append(all, shown)
		}
	}
	return all
}

// allImages returns the real images, the adopted ids and the samples.
func (c *call) allImages(wanted []string) ([]image, error) {
	all := query.List(c.images, func(i Image) image { return c.toImage(i, "Muster node image with Slurm "+i.SlurmVersion) })
	aliases, err := ec2.ListImageAliases(c.tx)
	for _, alias := range aliases {
		if !slices.ContainsFunc(c.images, func(i Image) bool { return i.ID == alias.ID }) {
			adopted := Image{ID: alias.ID, Name: "adopted-" + alias.ID, CreatedAt: alias.CreatedAt}
			if len(c.images) > 0 { // all are built for the host
				adopted.Architecture = c.images[0].Architecture
			}
			all = append(all, c.toImage(adopted, "Adopted id that stands for Muster's stock image"))
		}
	}
	return append(all, c.sampleImages(wanted)...), err
}

func (c *call) checkImage(id string) error {
	all, err := c.allImages([]string{id})
	if err == nil {
		_, err = choose(all, byID[image](c, account.TypeImage, []string{id}))
	}
	return err
}

type imageList struct {
	Images    []image `reply:"imagesSet"`
	NextToken string
}

func describeImages(c *call, in struct {
	paging
	IDs    []string `query:"ImageId"`
	Owners []string `query:"Owner"`
	// No image is deprecated or disabled, so either value gives the same list.
	IncludeDeprecated, IncludeDisabled bool
}) (out imageList, err error) {
	all, err := c.allImages(in.IDs)
	if err != nil {
		return out, err
	}
	if all, err = choose(all, byID[image](c, account.TypeImage, in.IDs)); err != nil {
		return out, err
	}
	if len(in.Owners) > 0 {
		all = slices.DeleteFunc(all, func(i image) bool { return !slices.ContainsFunc(in.Owners, i.belongsTo) })
	}
	out.Images, out.NextToken, err = describe(in.paging, all)
	return out, err
}

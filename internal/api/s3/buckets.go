package s3

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// legacyRegion is the one whose buckets have no location constraint.
const legacyRegion = "us-east-1"

type owner struct{ ID string }

var theOwner = &owner{account.ID}

type bucketEntry struct{ Name, CreationDate, BucketRegion string }

func (c *call) listBuckets() error {
	limit, err := c.count("max-buckets", s3.MaxBuckets)
	if err != nil {
		return err
	}
	if limit == 0 {
		return invalidArgument("max-buckets must be at least 1")
	}
	all, err := c.store.Buckets(c.ctx())
	if err != nil {
		return err
	}
	out := struct {
		Owner                     *owner
		Buckets                   struct{ Bucket []bucketEntry }
		Prefix, ContinuationToken string `xml:",omitempty"`
	}{Owner: theOwner, Prefix: c.query.Get("prefix")}
	listed := &out.Buckets.Bucket
	for _, b := range all {
		if b.Name <= c.query.Get("continuation-token") || !strings.HasPrefix(b.Name, out.Prefix) || b.Region != cmp.Or(c.query.Get("bucket-region"), b.Region) {
			continue
		}
		if len(*listed) == limit {
			out.ContinuationToken = (*listed)[limit-1].Name
			break
		}
		*listed = append(*listed, bucketEntry{b.Name, timestamp(b.CreatedAt), b.Region})
	}
	return c.reply("ListAllMyBucketsResult", out)
}

func (c *call) createBucket() error {
	var in struct {
		strict
		LocationConstraint string
		Tags               tagList
	}
	if err := c.document(&in); err != nil {
		return err
	}
	if cmp.Or(in.LocationConstraint, c.Region) != c.Region {
		return errorf(http.StatusBadRequest, "IllegalLocationConstraintException",
			"LocationConstraint is %.40q, but the request is for %s; make them the same", in.LocationConstraint, c.Region)
	}
	tags, err := tagMap(in.Tags.Tag)
	if err != nil {
		return err
	}
	err = c.store.CreateTaggedBucket(c.ctx(), c.bucket, c.Region, tags)
	if fault.Is(err, fault.KindExists) && c.Region == legacyRegion && len(tags) == 0 { // there, S3 lets an owner repeat it
		if b, _ := c.store.Bucket(c.ctx(), c.bucket); b != nil && b.Region == legacyRegion {
			err = nil
		}
	}
	if err == nil {
		c.w.Header().Set("Location", "/"+c.bucket)
	}
	return err
}

func (c *call) bucketRegion() (string, error) {
	b, err := c.store.Bucket(c.ctx(), c.bucket)
	if err != nil {
		return "", err
	}
	return cmp.Or(b.Region, c.Region), nil
}

func (c *call) headBucket() error {
	region, err := c.bucketRegion()
	if err == nil {
		c.w.Header().Set("X-Amz-Bucket-Region", region)
	}
	return err
}

func (c *call) getLocation() error {
	region, err := c.bucketRegion()
	if err != nil {
		return err
	}
	if region == legacyRegion {
		region = ""
	}
	return c.reply("LocationConstraint", region)
}

func (c *call) deleteBucket() error { return c.noContent(c.store.DeleteBucket(c.ctx(), c.bucket)) }

func (c *call) noContent(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

type versioning struct {
	strict
	Status    s3.Versioning `xml:",omitempty"`
	MfaDelete string        `xml:",omitempty"`
}

func (c *call) getVersioning() error {
	b, err := c.store.Bucket(c.ctx(), c.bucket)
	if err != nil {
		return err
	}
	return c.reply("VersioningConfiguration", versioning{Status: b.Versioning})
}

func (c *call) putVersioning() error {
	var in versioning
	if err := c.document(&in); err != nil {
		return err
	}
	if in.MfaDelete != "" && in.MfaDelete != "Disabled" {
		return unsupported("MfaDelete; leave it out")
	}
	return c.store.SetVersioning(c.ctx(), c.bucket, in.Status)
}

package s3

import (
	"maps"
	"net/http"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
)

// S3 Control is a second API under S3's signing name. Terraform keeps buckets' tags through it.
const (
	controlAccountHeader = "X-Amz-Account-Id"
	controlNamespace     = "http://awss3control.amazonaws.com/doc/2018-08-20/"
	controlTagsPath      = "/v20180820/tags/"
)

func (c *call) isControl() bool { return c.header(controlAccountHeader) != "" }

// routeControl also sets the call's bucket.
func (c *call) routeControl() (operation, error) {
	if id := c.header(controlAccountHeader); id != account.ID {
		return operation{}, errorf(http.StatusForbidden, "AccessDenied", "the account is %.40q, but every bucket here is of the account %s", id, account.ID)
	}
	arn, isTagging := strings.CutPrefix(c.HTTP.URL.Path, controlTagsPath)
	_, bucket, isBucket := strings.Cut(arn, ":s3:::")
	op, known := map[string]operation{
		http.MethodGet:    {name: "ListTagsForResource", run: (*call).listResourceTags},
		http.MethodPost:   {name: "TagResource", run: (*call).tagResource},
		http.MethodDelete: {name: "UntagResource", run: (*call).untagResource, parameters: []string{tagKeysParameter}},
	}[c.HTTP.Method]
	if !isTagging || !isBucket || !known {
		return op, unsupported("a %.20s of %.200q; of S3 Control it has only the tags of buckets", c.HTTP.Method, c.HTTP.URL.Path)
	}
	c.bucket, c.key = bucket, ""
	op.method, op.target, op.headers = c.HTTP.Method, onBucket, []string{strings.ToLower(controlAccountHeader)}
	return op, nil
}

type resourceTags struct {
	strict
	Tags tagList
}

func (c *call) listResourceTags() error {
	b, err := c.store.Bucket(c.ctx(), c.bucket)
	if err != nil {
		return err
	}
	return c.reply("ListTagsForResourceResult", resourceTags{Tags: toTagList(b.Tags)})
}

func (c *call) tagResource() error {
	var in resourceTags
	if err := c.document(&in); err != nil {
		return err
	}
	added, err := tagMap(in.Tags.Tag)
	if err != nil {
		return err
	}
	return c.noContent(c.store.ChangeBucketTags(c.ctx(), c.bucket, func(tags map[string]string) { maps.Copy(tags, added) }))
}

// tagKeysParameter is the only one that may be repeated.
const tagKeysParameter = "tagKeys"

func (c *call) untagResource() error {
	return c.noContent(c.store.ChangeBucketTags(c.ctx(), c.bucket, func(tags map[string]string) {
		for _, key := range c.query[tagKeysParameter] {
			delete(tags, key)
		}
	}))
}

package s3

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/aws/partition"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/s3url"
	"github.com/muster-hpc/muster/internal/pcs/rights"
)

// actions has the IAM action of each operation that is not named as its action is.
var actions = map[string]string{
	"ListBuckets": "ListAllMyBuckets", "HeadBucket": "ListBucket", "ListObjects": "ListBucket", "ListObjectsV2": "ListBucket",
	"ListObjectVersions": "ListBucketVersions", "ListMultipartUploads": "ListBucketMultipartUploads", "ListParts": "ListMultipartUploadParts",

	"HeadObject": "GetObject", "CopyObject": "PutObject",
	"CreateMultipartUpload": "PutObject", "UploadPart": "PutObject", "UploadPartCopy": "PutObject", "CompleteMultipartUpload": "PutObject",

	"DeleteBucketTagging": "PutBucketTagging", "DeleteBucketOwnershipControls": "PutBucketOwnershipControls",
	"GetBucketEncryption": "GetEncryptionConfiguration", "PutBucketEncryption": "PutEncryptionConfiguration", "DeleteBucketEncryption": "PutEncryptionConfiguration",
	"GetPublicAccessBlock": "GetBucketPublicAccessBlock", "PutPublicAccessBlock": "PutBucketPublicAccessBlock", "DeletePublicAccessBlock": "PutBucketPublicAccessBlock",
	"GetBucketAccelerateConfiguration": "GetAccelerateConfiguration", "GetBucketLifecycleConfiguration": "GetLifecycleConfiguration",
	"GetBucketReplication": "GetReplicationConfiguration", "GetObjectLockConfiguration": "GetBucketObjectLockConfiguration",
}

// authorize holds a role to its policies, and to those of the buckets that it names.
func (c *call) authorize(op operation) error {
	if c.Caller.Role == nil || op.name == "DeleteObjects" { // that authorises each object, as its body names them
		return nil
	}
	action := cmp.Or(actions[op.name], op.name)
	if op.target == onService {
		return c.Authorize(policy.Request{Action: "s3:" + action, Resource: "arn:" + partition.Of(c.Region) + ":s3:::*"})
	}
	target := s3.Ref{Bucket: c.bucket, Key: c.key, VersionID: c.query.Get("versionId")}
	if op.name == "GetObject" {
		isOwn, err := c.Caller.Role.Policies.RunsScript(c.ctx(), s3url.Object(target))
		if isOwn || err != nil {
			return err
		}
	}
	if op.takesHeader(copySource) {
		if err := c.authorizeSource(op, target); err != nil {
			return err
		}
	}
	return c.authorizeOn(target, action, c.impliedActions(action)...)
}

// impliedActions returns what a request's headers make it need besides its operation's action.
func (c *call) impliedActions(action string) (more []string) {
	if action == "PutObject" && c.header("X-Amz-Tagging") != "" {
		more = append(more, "PutObjectTagging")
	}
	if action == "PutObject" && c.header("X-Amz-Acl") != "" {
		more = append(more, "PutObjectAcl")
	}
	if (action == "PutObject" || action == "DeleteObject") && c.header("If-Match") != "" {
		more = append(more, "GetObject")
	}
	return more
}

// authorizeSource is for a copy, which reads its source and may carry its tags over.
func (c *call) authorizeSource(op operation, target s3.Ref) error {
	source, err := c.source()
	if err != nil {
		return err
	}
	if err := c.authorizeOn(source, "GetObject"); err != nil {
		return err
	}
	if op.name != "CopyObject" || c.header("X-Amz-Tagging-Directive") == "REPLACE" {
		return nil
	}
	object, err := c.store.Head(c.ctx(), source)
	if err != nil || len(object.Tags) == 0 {
		return err
	}
	if err := c.authorizeOn(source, "GetObjectTagging"); err != nil {
		return err
	}
	return c.authorizeOn(target, "PutObjectTagging")
}

// authorizeDeletion is for one object of DeleteObjects.
func (c *call) authorizeDeletion(key, versionID string) error {
	if c.Caller.Role == nil {
		return nil
	}
	return c.authorizeOn(s3.Ref{Bucket: c.bucket, Key: key, VersionID: versionID}, "DeleteObject")
}

// authorizeOn asks for an action, and any others, on a bucket or, if the reference has a key, on an object.
func (c *call) authorizeOn(ref s3.Ref, action string, others ...string) error {
	bucket, err := c.store.Bucket(c.ctx(), ref.Bucket)
	if fault.Is(err, fault.KindNotFound) && c.Operation == "CreateBucket" {
		bucket, err = &s3.Bucket{Name: ref.Bucket}, nil
	}
	if err != nil {
		return err
	}
	var existing *s3.Object
	if ref.Key != "" {
		existing, err = c.store.Head(c.ctx(), ref)
		if _, isFault := errors.AsType[*fault.Error](err); err != nil && !isFault { // a fault is the operation's to report
			return err
		}
	}
	isMissing := fault.Is(err, fault.KindNotFound)
	for _, action := range append([]string{action}, others...) {
		if err := c.Authorize(c.need(bucket, ref, existing, action)); err != nil {
			return err
		}
	}
	// As on AWS, only a role that may list a bucket is told that a key is not in it.
	if isMissing && action == "GetObject" {
		listing := rights.OnBucket(bucket, c.Region, "s3:ListBucket", "")
		listing.Keys.Set("s3:prefix", ref.Key)
		return c.Authorize(listing)
	}
	return nil
}

// need returns an action's request with its condition keys. Existing is nil unless the object is there.
func (c *call) need(bucket *s3.Bucket, ref s3.Ref, existing *s3.Object, action string) policy.Request {
	if ref.VersionID != "" {
		action = strings.Replace(action, "Object", "ObjectVersion", 1)
	}
	need := rights.OnBucket(bucket, c.Region, "s3:"+action, ref.Key)
	need.Keys.Set("s3:VersionId", ref.VersionID)
	for _, name := range []string{"prefix", "delimiter", "max-keys"} {
		if c.query.Has(name) {
			need.Keys["s3:"+name] = c.query[name] // an empty prefix counts: it is the top of the bucket
		}
	}
	for name := range strings.FieldsSeq(`if-match if-none-match x-amz-acl x-amz-content-sha256 x-amz-copy-source
		x-amz-metadata-directive x-amz-server-side-encryption x-amz-storage-class`) {
		need.Keys.Set("s3:"+name, c.header(name))
	}
	if existing != nil {
		need.Keys.SetTags("s3:ExistingObjectTag", existing.Tags)
	}
	given, _ := c.attributes() // the operation refuses tags that cannot be read
	need.Keys.SetTags("s3:RequestObjectTag", given.Tags)
	need.Keys.Set("s3:RequestObjectTagKeys", slices.Collect(maps.Keys(given.Tags))...)
	switch c.Operation {
	case "PutObjectTagging":
		need.Unread = []string{"s3:RequestObjectTag"}
	case "CreateBucket", "TagResource", "UntagResource":
		need.Unread = []string{"aws:RequestTag", "aws:TagKeys"}
	}
	return need
}

package rights

import (
	"cmp"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/aws/partition"
	"github.com/muster-hpc/muster/internal/aws/s3"
)

// BucketPolicySetting is the name of a bucket's policy among its settings.
const BucketPolicySetting = "policy"

// OnBucket returns the request for an action on a bucket or, with a key, on one
// of its objects. The region is for a bucket that has none of its own: otherwise
// a caller could leave a policy's ARNs behind by signing for another partition.
func OnBucket(b *s3.Bucket, region, action, key string) policy.Request {
	region = cmp.Or(b.Region, region)
	request := policy.Request{Action: action, Resource: "arn:" + partition.Of(region) + ":s3:::" + b.Name, Keys: policy.Keys{}}
	if key != "" {
		request.Resource += "/" + key
	}
	if text := b.Settings[BucketPolicySetting]; text != "" {
		request.Policy = parse("the policy of the bucket "+b.Name, policy.Resource, text)
	}
	request.Keys.Set("aws:RequestedRegion", region)
	request.Keys.Set("s3:ResourceAccount", account.ID)
	request.Keys.Set("s3:TlsVersion", "1.3") // like aws:SecureTransport, it is as on AWS
	request.Keys.Set("s3:authType", "REST-HEADER")
	request.Keys.Set("s3:signatureversion", "AWS4-HMAC-SHA256")
	return request
}

// CheckBucketPolicy returns the notices of a bucket's policy, or why AWS would refuse it.
func CheckBucketPolicy(text string) (notices []string, err error) {
	document, err := policy.Parse("", policy.Resource, text)
	notices = []string{"a bucket's policy binds instances' roles here, and not operators' keys"}
	for _, doubt := range document.Doubts() {
		notices = append(notices, "the bucket's policy "+doubt)
	}
	return notices, err
}

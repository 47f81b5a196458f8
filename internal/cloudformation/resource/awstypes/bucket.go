package awstypes

import (
	"context"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/partition"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/rights"
)

type bucket struct {
	Name                    string `json:"BucketName"`
	VersioningConfiguration struct{ Status s3.Versioning }
	Tags                    tags

	ARN                                                             string `json:"Arn"`
	DomainName, DualStackDomainName, RegionalDomainName, WebsiteURL string
}

func bucketType(buckets *s3.Store) resource.Type {
	const ownName = "is for names in an account's own namespace, which Muster lacks; give a BucketName, or none"
	idle := schema.Properties{"AbacStatus": schema.String(), "AccessControl": schema.String(), "ObjectLockEnabled": schema.Boolean()}
	for name := range strings.FieldsSeq(`AccelerateConfiguration BucketEncryption CorsConfiguration LifecycleConfiguration LoggingConfiguration
		MetadataConfiguration MetadataTableConfiguration NotificationConfiguration ObjectLockConfiguration OwnershipControls
		PublicAccessBlockConfiguration ReplicationConfiguration WebsiteConfiguration`) {
		idle[name] = schema.Map(schema.Any())
	}
	for name := range strings.FieldsSeq(`AnalyticsConfigurations IntelligentTieringConfigurations InventoryConfigurations MetricsConfigurations`) {
		idle[name] = schema.List(schema.Map(schema.Any()))
	}
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::S3::Bucket", Description: "A bucket of Muster's object store.", Identifier: []string{"BucketName"}, Global: true,
			Properties: withIdle(idle, "a bucket only keeps objects and their versions", schema.Properties{
				"Arn": output(), "DomainName": output(), "DualStackDomainName": output(), "RegionalDomainName": output(), "WebsiteURL": output(),
				"BucketName":       schema.String().Length(3, 63).Generated(schema.Naming{Longest: 63, LowerCase: true}),
				"BucketNamePrefix": fixed().Refused(ownName), "BucketNamespace": schema.Enum("global").CreateOnly(),
				"VersioningConfiguration": schema.Object(schema.Properties{
					"Status": schema.Enum(string(s3.Enabled), string(s3.Suspended)).Required(),
				}),
				"Tags": schema.TagList(),
			}),
		},
		Handler: bucketHandler{buckets: buckets, Stored: resource.Stored[bucket]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *bucket) error {
				if err := buckets.AddBucket(tx, p.Name, call.Region, nil); err != nil {
					return err
				}
				p.describe(call.Region)
				return updateBucket(tx, call, &bucket{}, p)
			},
			OnUpdate: updateBucket,
			OnRead:   func(tx *store.Tx, _ string, p *bucket) error { return errorOf(s3.FindBucket(tx, p.Name)) },
		}},
	}
}

// describe sets the names that the bucket would have on AWS.
func (p *bucket) describe(region string) {
	domain := "amazonaws.com"
	if partition.Of(region) == "aws-cn" {
		domain += ".cn"
	}
	p.ARN = "arn:" + partition.Of(region) + ":s3:::" + p.Name
	p.DomainName = p.Name + ".s3." + domain
	p.RegionalDomainName = p.Name + ".s3." + region + "." + domain
	p.DualStackDomainName = p.Name + ".s3.dualstack." + region + "." + domain
	p.WebsiteURL = "http://" + p.Name + ".s3-website." + region + "." + domain
}

func updateBucket(tx *store.Tx, _ resource.Call, old, p *bucket) error {
	return s3.ChangeBucketIn(tx, p.Name, func(b *s3.Bucket) {
		if wanted := p.VersioningConfiguration.Status; wanted != "" {
			b.Versioning = wanted
		} else if old.VersioningConfiguration.Status != "" { // a bucket that has had versions can only stop making them
			b.Versioning = s3.Suspended
		}
		for _, key := range old.Tags.removedIn(p.Tags) {
			delete(b.Tags, key)
		}
		for _, tag := range p.Tags {
			if b.Tags == nil {
				b.Tags = map[string]string{}
			}
			b.Tags[tag.Key] = tag.Value
		}
	})
}

type bucketHandler struct {
	resource.Stored[bucket]
	buckets *s3.Store
}

// Delete takes two steps, because the object store has files to remove. The
// record goes last, so that a repeat after a crash still finds it. As on AWS, a
// bucket that has objects is not deleted.
func (h bucketHandler) Delete(ctx context.Context, r resource.Request) error {
	_, err := h.Read(ctx, r)
	if err == nil {
		err = h.buckets.DeleteBucket(ctx, r.Identifier)
	}
	if err != nil && !fault.Is(err, fault.KindNotFound) {
		return err
	}
	return h.Stored.Delete(ctx, r)
}

type bucketPolicy struct {
	Bucket         string
	PolicyDocument document
}

func bucketPolicyType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::S3::BucketPolicy", Description: "A bucket's policy, which binds instances' roles.", Identifier: []string{"Bucket"},
			Properties: schema.Properties{"Bucket": parent(), "PolicyDocument": schema.Document().Required()},
		},
		Handler: resource.Stored[bucketPolicy]{
			OnCreate: func(tx *store.Tx, _ resource.Call, p *bucketPolicy) error { return p.apply(tx) },
			OnUpdate: func(tx *store.Tx, _ resource.Call, _, p *bucketPolicy) error { return p.apply(tx) },
			OnDelete: func(tx *store.Tx, _ resource.Call, p *bucketPolicy) error {
				return s3.ChangeBucketIn(tx, p.Bucket, func(b *s3.Bucket) { delete(b.Settings, rights.BucketPolicySetting) })
			},
			Notices: func(p *bucketPolicy) []string {
				notices, _ := rights.CheckBucketPolicy(p.PolicyDocument.text()) // they tell of a defect too
				return notices
			},
		},
	}
}

func (p *bucketPolicy) apply(tx *store.Tx) error {
	if _, err := rights.CheckBucketPolicy(p.PolicyDocument.text()); err != nil {
		return fault.Invalid("PolicyDocument", "%v", err)
	}
	return s3.ChangeBucketIn(tx, p.Bucket, func(b *s3.Bucket) {
		if b.Settings == nil {
			b.Settings = map[string]string{}
		}
		b.Settings[rights.BucketPolicySetting] = p.PolicyDocument.text()
	})
}

package s3_test

import (
	"slices"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/s3"
	s3records "github.com/muster-hpc/muster/internal/aws/s3"
)

const data, accessDenied = "arn:aws:s3:::data", "AccessDenied"

// serveRole returns clients of a service whose bucket "data" keeps versions.
func serveRole(t *testing.T) (operator, job *sdk.Client, role *apitest.Role) {
	none := func(string) (map[string][]byte, bool) { return nil, false }
	store, role := apitest.Call(s3records.Open(s3records.Options{DB: apitest.DB(t), Dir: t.TempDir(), BuiltIn: none})).OK(t), new(apitest.Role)
	config := apitest.ServeTo(t, s3.SigningName, s3.New(store, scriptLocations, apitest.Log(t)), role)
	operator = sdk.NewFromConfig(config)
	apitest.Call(operator.CreateBucket(t.Context(), &sdk.CreateBucketInput{Bucket: new("data")})).OK(t)
	apitest.Call(operator.PutBucketVersioning(t.Context(), &sdk.PutBucketVersioningInput{
		Bucket: new("data"), VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
	})).OK(t)
	return operator, sdk.NewFromConfig(apitest.WithKey(config, apitest.RoleKey, apitest.Secret)), role
}

func errorOf[T any](_ T, err error) error { return err }

// Each call must work with exactly the permissions that AWS asks for, and name whichever one is missing.
func TestEachCallNeedsItsOwnActions(t *testing.T) {
	operator, job, role := serveRole(t)
	ctx, b, in, out := t.Context(), new("data"), new("in"), new("out")
	version := apitest.Call(operator.PutObject(ctx, &sdk.PutObjectInput{Bucket: b, Key: in, Body: strings.NewReader("text"), Tagging: new("a=1")})).OK(t).VersionId
	upload := apitest.Call(operator.CreateMultipartUpload(ctx, &sdk.CreateMultipartUploadInput{Bucket: b, Key: out})).OK(t).UploadId
	for _, c := range []struct {
		// needs has pairs of an action and what follows the bucket's ARN.
		needs string
		call  func() error
	}{
		{"ListBucket:", func() error { return errorOf(job.ListObjectsV2(ctx, &sdk.ListObjectsV2Input{Bucket: b})) }},
		{"ListBucketVersions:", func() error { return errorOf(job.ListObjectVersions(ctx, &sdk.ListObjectVersionsInput{Bucket: b})) }},
		{"ListBucketMultipartUploads:", func() error { return errorOf(job.ListMultipartUploads(ctx, &sdk.ListMultipartUploadsInput{Bucket: b})) }},
		{"GetObject:/in", func() error { return errorOf(job.GetObject(ctx, &sdk.GetObjectInput{Bucket: b, Key: in})) }},
		{"GetObjectVersion:/in", func() error {
			return errorOf(job.GetObject(ctx, &sdk.GetObjectInput{Bucket: b, Key: in, VersionId: version}))
		}},
		{"GetObjectVersionTagging:/in", func() error {
			return errorOf(job.GetObjectTagging(ctx, &sdk.GetObjectTaggingInput{Bucket: b, Key: in, VersionId: version}))
		}},
		{"PutObject:/out PutObjectTagging:/out", func() error {
			return errorOf(job.PutObject(ctx, &sdk.PutObjectInput{Bucket: b, Key: out, Tagging: new("a=1")}))
		}},
		{"GetObject:/in GetObjectTagging:/in PutObject:/out PutObjectTagging:/out", func() error {
			return errorOf(job.CopyObject(ctx, &sdk.CopyObjectInput{Bucket: b, Key: out, CopySource: new("data/in")}))
		}},
		{"GetObjectVersion:/in PutObject:/out", func() error {
			return errorOf(job.UploadPartCopy(ctx, &sdk.UploadPartCopyInput{Bucket: b, Key: out, UploadId: upload, PartNumber: new(int32(1)), CopySource: new("data/in?versionId=" + *version)}))
		}},
		{"ListMultipartUploadParts:/out", func() error {
			return errorOf(job.ListParts(ctx, &sdk.ListPartsInput{Bucket: b, Key: out, UploadId: upload}))
		}},
		{"AbortMultipartUpload:/out", func() error {
			return errorOf(job.AbortMultipartUpload(ctx, &sdk.AbortMultipartUploadInput{Bucket: b, Key: out, UploadId: upload}))
		}},
		{"DeleteObject:/in", func() error { return errorOf(job.DeleteObject(ctx, &sdk.DeleteObjectInput{Bucket: b, Key: in})) }},
		{"DeleteObjectVersion:/in", func() error {
			return errorOf(job.DeleteObject(ctx, &sdk.DeleteObjectInput{Bucket: b, Key: in, VersionId: version}))
		}},
		{"PutBucketTagging:", func() error { return errorOf(job.DeleteBucketTagging(ctx, &sdk.DeleteBucketTaggingInput{Bucket: b})) }},
		{"DeleteBucketPolicy:", func() error { return errorOf(job.DeleteBucketPolicy(ctx, &sdk.DeleteBucketPolicyInput{Bucket: b})) }},
	} {
		var statements, refusals []string
		for need := range strings.FieldsSeq(c.needs) {
			action, key, _ := strings.Cut(need, ":")
			statements, refusals = append(statements, apitest.Allow("s3:"+action, data+key)), append(refusals, "s3:"+action+" on resource: "+data+key+" ")
		}
		for missing := range statements {
			role.Set(t, slices.Delete(slices.Clone(statements), missing, missing+1)...)
			apitest.Call(0, c.call()).Fails(t, accessDenied, refusals[missing])
		}
		role.Set(t, statements...)
		apitest.Call(c.needs, c.call()).OK(t)
	}
}

func TestARoleIsHeldToItsPartOfABucket(t *testing.T) {
	operator, job, role := serveRole(t)
	ctx, b, mine, theirs := t.Context(), new("data"), new("mine/a"), new("theirs/a")
	version := apitest.Call(operator.PutObject(ctx, &sdk.PutObjectInput{Bucket: b, Key: mine})).OK(t).VersionId
	role.Set(t, apitest.Allow("s3:DeleteObject", data+"/mine/*"), apitest.Allow("s3:GetObject", data+"/*"),
		`{"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "`+data+`", "Condition": {"StringLike": {"s3:prefix": "mine/*"}}}`)

	apitest.Call(job.ListObjectsV2(ctx, &sdk.ListObjectsV2Input{Bucket: b, Prefix: new("mine/")})).OK(t)
	apitest.Call(job.ListObjectsV2(ctx, &sdk.ListObjectsV2Input{Bucket: b})).Fails(t, accessDenied, "s3:ListBucket")
	apitest.Call(job.ListBuckets(ctx, nil)).Fails(t, accessDenied, "s3:ListAllMyBuckets")
	apitest.Call(job.GetObject(ctx, &sdk.GetObjectInput{Bucket: b, Key: new("mine/none")})).Fails(t, "NoSuchKey")
	apitest.Call(job.GetObject(ctx, &sdk.GetObjectInput{Bucket: b, Key: theirs})).Fails(t, accessDenied, "s3:ListBucket")

	batch := &types.Delete{Objects: []types.ObjectIdentifier{{Key: mine}, {Key: theirs}, {Key: mine, VersionId: version}}}
	out := apitest.Call(job.DeleteObjects(ctx, &sdk.DeleteObjectsInput{Bucket: b, Delete: batch})).OK(t)
	apitest.Equal(t, "deleted, and refused", []any{len(out.Deleted), len(out.Errors), out.Errors[0].Key, out.Errors[1].VersionId}, []any{1, 2, theirs, version})
	apitest.Call(operator.GetObject(ctx, &sdk.GetObjectInput{Bucket: b, Key: mine, VersionId: version})).OK(t)
}

func TestADenyHoldsWhateverRegionIsSignedFor(t *testing.T) {
	operator, job, role := serveRole(t)
	ctx, put := t.Context(), &sdk.PutObjectInput{Bucket: new("data"), Key: new("a")}
	role.Set(t, apitest.Allow("*", "*"))
	deny := `{"Effect": "Deny", "Principal": {"AWS": "` + apitest.RoleARN + `"}, "Action": "s3:Put*", "Resource": "` + data + `/*"}`
	apitest.Call(operator.PutBucketPolicy(ctx, &sdk.PutBucketPolicyInput{Bucket: put.Bucket, Policy: new(apitest.Policy(deny))})).OK(t)
	apitest.Call(job.PutObject(ctx, put, func(o *sdk.Options) { o.Region = "cn-north-1" })).Fails(t, accessDenied, "the policy of the bucket data")
	apitest.Call(operator.PutObject(ctx, put)).OK(t)
}

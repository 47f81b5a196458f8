package s3_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/s3"
	s3records "github.com/muster-hpc/muster/internal/aws/s3"
)

var bucket, key = new("scripts"), new("dir/a b+c%41?&é.sh")

type fixture struct {
	*sdk.Client
	t      *testing.T
	config aws.Config
}

// serve starts a service that has the bucket, and a built-in one named "stock".
func serve(t *testing.T) fixture {
	builtIn := func(name string) (map[string][]byte, bool) {
		return map[string][]byte{"lib/one.sh": []byte("one"), "lib/two.sh": []byte("two")}, name == "stock"
	}
	store := apitest.Call(s3records.Open(s3records.Options{DB: apitest.DB(t), Dir: t.TempDir(), BuiltIn: builtIn})).OK(t)
	config := apitest.Serve(t, s3.SigningName, s3.New(store, scriptLocations, apitest.Log(t)))
	config.RequestChecksumCalculation, config.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenSupported, aws.ResponseChecksumValidationWhenSupported
	f := fixture{sdk.NewFromConfig(config), t, config}
	apitest.Call(f.CreateBucket(t.Context(), &sdk.CreateBucketInput{Bucket: bucket})).OK(t)
	return f
}

func (f fixture) put(text string, in sdk.PutObjectInput, options ...func(*sdk.Options)) apitest.Outcome[*sdk.PutObjectOutput] {
	in.Body = strings.NewReader(text)
	in.Bucket, in.Key = cmp.Or(in.Bucket, bucket), cmp.Or(in.Key, key)
	return apitest.Call(f.PutObject(f.t.Context(), &in, options...))
}

type download struct {
	*sdk.GetObjectOutput
	text string
}

// get reads the body, which is when the SDK verifies its checksum.
func (f fixture) get(in sdk.GetObjectInput, options ...func(*sdk.Options)) apitest.Outcome[download] {
	in.Bucket, in.Key = cmp.Or(in.Bucket, bucket), cmp.Or(in.Key, key)
	out, err := f.GetObject(f.t.Context(), &in, options...)
	if err != nil {
		return apitest.Call(download{}, err)
	}
	text, err := io.ReadAll(out.Body)
	return apitest.Call(download{out, string(text)}, errors.Join(err, out.Body.Close()))
}

// overTLS sends through a proxy on loopback, because the SDK uses chunks and trailers only with HTTPS.
func (f fixture) overTLS(see func(*http.Request)) func(*sdk.Options) {
	target := apitest.Call(url.Parse(*f.config.BaseEndpoint)).OK(f.t)
	proxy := httptest.NewTLSServer(&httputil.ReverseProxy{Transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true}, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
		see(r.Out)
	}})
	f.t.Cleanup(proxy.Close)
	return func(o *sdk.Options) { o.BaseEndpoint, o.HTTPClient = &proxy.URL, proxy.Client() }
}

func TestBuckets(t *testing.T) {
	f, ctx, other := serve(t), t.Context(), new("other")
	inIreland := func(o *sdk.Options) { o.Region = "eu-west-1" }
	create := &sdk.CreateBucketInput{Bucket: other, CreateBucketConfiguration: &types.CreateBucketConfiguration{LocationConstraint: "eu-west-1"}}
	apitest.Call(f.CreateBucket(ctx, create)).Fails(t, "IllegalLocationConstraintException", "eu-west-1", "us-east-1")
	apitest.Call(f.CreateBucket(ctx, create, inIreland)).OK(t)
	apitest.Call(f.CreateBucket(ctx, &sdk.CreateBucketInput{Bucket: other})).Fails(t, "BucketAlreadyOwnedByYou", "eu-west-1")
	apitest.Call(f.CreateBucket(ctx, &sdk.CreateBucketInput{Bucket: bucket})).OK(t)
	for _, name := range []string{"ab", "Upper", "a_b", "a..b", "10.0.0.1", strings.Repeat("a", 64)} {
		apitest.Call(f.CreateBucket(ctx, &sdk.CreateBucketInput{Bucket: &name})).Fails(t, "InvalidBucketName", name)
	}
	apitest.Equal(t, "location", apitest.Call(f.GetBucketLocation(ctx, &sdk.GetBucketLocationInput{Bucket: other})).OK(t).LocationConstraint, "eu-west-1")
	apitest.Equal(t, "region", *apitest.Call(f.HeadBucket(ctx, &sdk.HeadBucketInput{Bucket: bucket}, inIreland)).OK(t).BucketRegion, "us-east-1")

	var names []string
	for pages := sdk.NewListBucketsPaginator(f, &sdk.ListBucketsInput{MaxBuckets: new(int32(1))}); pages.HasMorePages(); {
		names = append(names, *apitest.Call(pages.NextPage(ctx)).OK(t).Buckets[0].Name)
	}
	apitest.Equal(t, "buckets", names, []string{"other", "scripts"})

	f.put("x", sdk.PutObjectInput{}).OK(t)
	apitest.Call(f.DeleteBucket(ctx, &sdk.DeleteBucketInput{Bucket: bucket})).Fails(t, "BucketNotEmpty", "--force")
	apitest.Call(f.DeleteBucket(ctx, &sdk.DeleteBucketInput{Bucket: other})).OK(t)
	f.get(sdk.GetObjectInput{Bucket: other}).Fails(t, "NoSuchBucket", "aws s3 mb s3://other")
}

func TestAttributesAndCopies(t *testing.T) {
	f, ctx := serve(t), t.Context()
	put := f.put("text", sdk.PutObjectInput{ContentType: new("text/x-sh"), Metadata: map[string]string{"owner": "a  b"}, Tagging: new("team=c%26d")}).OK(t)
	apitest.Equal(t, "ETag", *put.ETag, `"1cb251ec0d568de6a929b520c4aed8d1"`)

	source, copied := new(*bucket+"/"+url.PathEscape(*key)), new("copy")
	describe := func() []any {
		got := f.get(sdk.GetObjectInput{Key: copied}).OK(t)
		tags := apitest.Call(f.GetObjectTagging(ctx, &sdk.GetObjectTaggingInput{Bucket: bucket, Key: copied})).OK(t).TagSet
		return []any{got.text, *got.ContentType, got.Metadata["owner"], *tags[0].Value}
	}
	apitest.Call(f.CopyObject(ctx, &sdk.CopyObjectInput{Bucket: bucket, Key: copied, CopySource: source, CopySourceIfMatch: put.ETag})).OK(t)
	apitest.Equal(t, "copy", describe(), []any{"text", "text/x-sh", "a  b", "c&d"})
	apitest.Call(f.CopyObject(ctx, &sdk.CopyObjectInput{Bucket: bucket, Key: copied, CopySource: source, MetadataDirective: "REPLACE", ContentType: new("a/b")})).OK(t)
	apitest.Call(f.PutObjectTagging(ctx, &sdk.PutObjectTaggingInput{Bucket: bucket, Key: copied, Tagging: &types.Tagging{TagSet: []types.Tag{{Key: new("k"), Value: new("v")}}}})).OK(t)
	apitest.Equal(t, "changed copy", describe(), []any{"text", "a/b", "", "v"})

	apitest.Call(f.CopyObject(ctx, &sdk.CopyObjectInput{Bucket: bucket, Key: key, CopySource: source})).Fails(t, "InvalidRequest", "itself")
	apitest.Call(f.CopyObject(ctx, &sdk.CopyObjectInput{Bucket: bucket, Key: copied, CopySource: source, CopySourceIfNoneMatch: put.ETag})).Fails(t, "PreconditionFailed")
	f.get(sdk.GetObjectInput{Key: new("cpy")}).Fails(t, "NoSuchKey", "s3://scripts/cpy", "did you mean copy", "aws s3 cp")
}

func TestRangesAndConditions(t *testing.T) {
	f := serve(t)
	etag := f.put("0123456789", sdk.PutObjectInput{}).OK(t).ETag
	for header, want := range map[string][2]string{
		"bytes=2-4": {"234", "bytes 2-4/10"}, "bytes=8-": {"89", "bytes 8-9/10"}, "bytes=8-99": {"89", "bytes 8-9/10"},
		"bytes=-3": {"789", "bytes 7-9/10"}, "bytes=-99": {"0123456789", "bytes 0-9/10"}, "bytes=4-2": {"0123456789"}, "bytes=0-1,4-5": {"0123456789"},
	} {
		got := f.get(sdk.GetObjectInput{Range: &header}).OK(t)
		apitest.Equal(t, header, [2]string{got.text, aws.ToString(got.ContentRange)}, want)
	}
	f.get(sdk.GetObjectInput{Range: new("bytes=10-")}).Fails(t, "InvalidRange", "10 bytes")

	modified := f.get(sdk.GetObjectInput{IfMatch: etag, IfUnmodifiedSince: new(time.Unix(0, 0))}).OK(t).LastModified
	f.get(sdk.GetObjectInput{IfNoneMatch: new(`"other"`), IfModifiedSince: modified}).OK(t)
	f.get(sdk.GetObjectInput{IfMatch: new(`"other"`)}).Fails(t, "PreconditionFailed")
	f.get(sdk.GetObjectInput{IfUnmodifiedSince: new(modified.Add(-time.Second))}).Fails(t, "PreconditionFailed")
	f.get(sdk.GetObjectInput{IfNoneMatch: etag}).Fails(t, "NotModified")
	f.get(sdk.GetObjectInput{IfModifiedSince: modified}).Fails(t, "NotModified")

	f.put("new", sdk.PutObjectInput{IfNoneMatch: new("*")}).Fails(t, "PreconditionFailed")
	f.put("new", sdk.PutObjectInput{IfMatch: etag}).OK(t)
	apitest.Call(f.DeleteObject(t.Context(), &sdk.DeleteObjectInput{Bucket: bucket, Key: key, IfMatch: etag})).Fails(t, "PreconditionFailed")
	apitest.Equal(t, "content", f.get(sdk.GetObjectInput{}).OK(t).text, "new")
}

func TestChecksums(t *testing.T) {
	f := serve(t)
	inTrailer := f.overTLS(func(r *http.Request) {
		apitest.Equal(t, "payload", r.Header.Get("X-Amz-Content-Sha256"), "STREAMING-UNSIGNED-PAYLOAD-TRAILER")
	})
	damaged := f.overTLS(func(r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(strings.Replace(string(body), "12345", "12045", 1)))
	})
	text := strings.Repeat("123456789", 20000)
	for _, algorithm := range []types.ChecksumAlgorithm{"CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256"} {
		in := sdk.PutObjectInput{ChecksumAlgorithm: algorithm}
		f.put(text, in).OK(t)
		f.put(text, in, inTrailer).OK(t)
		f.put(text, in, damaged).Fails(t, "BadDigest", string(algorithm))
		got := f.get(sdk.GetObjectInput{}).OK(t)
		validated, _ := sdk.GetChecksumValidationMetadata(got.ResultMetadata)
		apitest.Equal(t, "download", []any{got.text == text, aws.ToString(got.ContentEncoding), validated.AlgorithmsUsed}, []any{true, "", []string{string(algorithm)}})
	}
	f.put("x", sdk.PutObjectInput{ChecksumCRC32: new("AAAAAA==")}).Fails(t, "BadDigest", "CRC32")
	f.put("x", sdk.PutObjectInput{ContentMD5: new("1B2M2Y8AsgTpgAmY7PhCfg==")}).Fails(t, "BadDigest", "Content-MD5")
	f.put("x", sdk.PutObjectInput{ContentMD5: new("short")}).Fails(t, "InvalidDigest")
	f.put("", sdk.PutObjectInput{ContentMD5: new("1B2M2Y8AsgTpgAmY7PhCfg==")}).OK(t)
}

func TestVersionsAndListings(t *testing.T) {
	f, ctx := serve(t), t.Context()
	status := func() types.BucketVersioningStatus {
		return apitest.Call(f.GetBucketVersioning(ctx, &sdk.GetBucketVersioningInput{Bucket: bucket})).OK(t).Status
	}
	apitest.Equal(t, "at first", status(), "")
	apitest.Call(f.PutBucketVersioning(ctx, &sdk.PutBucketVersioningInput{Bucket: bucket, VersioningConfiguration: &types.VersioningConfiguration{Status: "Enabled"}})).OK(t)
	apitest.Equal(t, "once set", status(), "Enabled")
	first := f.put("one", sdk.PutObjectInput{}).OK(t).VersionId
	for _, name := range []string{*key, "a", "z"} {
		f.put("two", sdk.PutObjectInput{Key: &name}).OK(t)
	}
	var listed []string
	for pages := sdk.NewListObjectsV2Paginator(f, &sdk.ListObjectsV2Input{Bucket: bucket, Delimiter: new("/"), MaxKeys: new(int32(1))}); pages.HasMorePages(); {
		if page := apitest.Call(pages.NextPage(ctx)).OK(t); len(page.Contents) > 0 {
			listed = append(listed, *page.Contents[0].Key)
		} else {
			listed = append(listed, *page.CommonPrefixes[0].Prefix)
		}
	}
	apitest.Equal(t, "listed", listed, []string{"a", "dir/", "z"})
	old := apitest.Call(f.ListObjects(ctx, &sdk.ListObjectsInput{Bucket: bucket, Marker: new("a"), MaxKeys: new(int32(1))})).OK(t)
	apitest.Equal(t, "the first ListObjects", []any{old.Contents[0].Key, *old.Contents[0].Size, *old.IsTruncated}, []any{key, int64(3), true})

	deleted := apitest.Call(f.DeleteObjects(ctx, &sdk.DeleteObjectsInput{Bucket: bucket, Delete: &types.Delete{
		Objects: []types.ObjectIdentifier{{Key: key}, {Key: new("a"), ETag: new("other")}},
	}})).OK(t)
	apitest.Equal(t, "refused", *deleted.Errors[0].Code, "PreconditionFailed")
	marker := deleted.Deleted[0].DeleteMarkerVersionId
	history := apitest.Call(f.ListObjectVersions(ctx, &sdk.ListObjectVersionsInput{Bucket: bucket, Prefix: new("dir")})).OK(t)
	apitest.Equal(t, "history", []any{history.DeleteMarkers[0].VersionId, *history.DeleteMarkers[0].IsLatest, history.Versions[1].VersionId, *history.Versions[0].IsLatest},
		[]any{marker, true, first, false})

	apitest.Equal(t, "first version", f.get(sdk.GetObjectInput{VersionId: first}).OK(t).text, "one")
	f.get(sdk.GetObjectInput{}).Fails(t, "NoSuchKey", "was deleted", "list-object-versions")
	f.get(sdk.GetObjectInput{VersionId: marker}).Fails(t, "MethodNotAllowed", "delete marker")
	f.get(sdk.GetObjectInput{VersionId: new("3HL4kqtJ")}).Fails(t, "NoSuchVersion", "3HL4kqtJ", *key, "list-object-versions")
}

func TestBuiltInBucket(t *testing.T) {
	f, ctx, stock, one := serve(t), t.Context(), new("stock"), new("lib/one.sh")
	apitest.Equal(t, "content", f.get(sdk.GetObjectInput{Bucket: stock, Key: one}).OK(t).text, "one")
	apitest.Equal(t, "listed", apitest.Call(f.ListObjectsV2(ctx, &sdk.ListObjectsV2Input{Bucket: stock, StartAfter: one})).OK(t).Contents[0].Key, new("lib/two.sh"))
	f.get(sdk.GetObjectInput{Bucket: stock, Key: new("lib/ldap.sh")}).Fails(t, "NoSuchKey", "lib/ldap.sh", "one.sh, two.sh")
	f.get(sdk.GetObjectInput{Bucket: stock, Key: one, VersionId: new("v1")}).Fails(t, "NoSuchVersion", "v1", "leave")
	f.put("x", sdk.PutObjectInput{Bucket: stock}).Fails(t, "AccessDenied", "read-only")
	apitest.Call(f.DeleteObject(ctx, &sdk.DeleteObjectInput{Bucket: stock, Key: one})).Fails(t, "AccessDenied", "read-only")
	apitest.Call(f.CreateBucket(ctx, &sdk.CreateBucketInput{Bucket: stock})).Fails(t, "AccessDenied", "read-only")
}

func TestUnsupportedIsRefusedByName(t *testing.T) {
	f, ctx := serve(t), t.Context()
	const code = "NotImplemented"
	f.put("kept", sdk.PutObjectInput{ACL: "bucket-owner-full-control", StorageClass: "STANDARD", ExpectedBucketOwner: new("000000000000")}).OK(t)
	large := strings.Repeat("x", 1<<20) // the client is still sending when it is refused
	f.put(large, sdk.PutObjectInput{ACL: "public-read"}).Fails(t, code, "x-amz-acl", "public-read")
	f.put(large, sdk.PutObjectInput{StorageClass: "GLACIER"}).Fails(t, code, "GLACIER")
	f.put(large, sdk.PutObjectInput{ServerSideEncryption: "aws:kms"}).Fails(t, code, "x-amz-server-side-encryption")
	f.put(large, sdk.PutObjectInput{WriteOffsetBytes: new(int64(4))}).Fails(t, code, "x-amz-write-offset-bytes")
	f.put(large, sdk.PutObjectInput{ExpectedBucketOwner: new("111122223333")}).Fails(t, "AccessDenied", "111122223333")
	f.get(sdk.GetObjectInput{PartNumber: new(int32(1))}).Fails(t, code, "partNumber")
	apitest.Call(f.PutObjectAcl(ctx, &sdk.PutObjectAclInput{Bucket: bucket, Key: key, ACL: "private"})).Fails(t, code, "acl")
	apitest.Call(f.DeleteBucketCors(ctx, &sdk.DeleteBucketCorsInput{Bucket: bucket})).Fails(t, code, "cors")
	apitest.Call(f.RestoreObject(ctx, &sdk.RestoreObjectInput{Bucket: bucket, Key: key})).Fails(t, code, "restore")
	apitest.Call(f.CreateBucket(ctx, &sdk.CreateBucketInput{Bucket: new("zonal"), CreateBucketConfiguration: &types.CreateBucketConfiguration{Location: &types.LocationInfo{Name: key}}})).
		Fails(t, code, "Location")
	apitest.Equal(t, "content", f.get(sdk.GetObjectInput{}).OK(t).text, "kept")
}

func TestCallers(t *testing.T) {
	f := serve(t)
	as := func(id, secret string) func(*sdk.Options) {
		return func(o *sdk.Options) { o.Credentials = apitest.WithKey(f.config, id, secret).Credentials }
	}
	f.put("x", sdk.PutObjectInput{}, as(apitest.RoleKey, apitest.Secret)).OK(t)
	f.get(sdk.GetObjectInput{}, as(apitest.InstanceKey, apitest.Secret)).Fails(t, "AccessDenied", "GetObject")
	f.get(sdk.GetObjectInput{}, as(apitest.RoleKey, "wrong")).Fails(t, "SignatureDoesNotMatch")
	f.get(sdk.GetObjectInput{}, as("OTHER", apitest.Secret)).Fails(t, "InvalidAccessKeyId")
	f.get(sdk.GetObjectInput{}, func(o *sdk.Options) { o.Credentials = nil }).Fails(t, "AccessDenied", "not signed")
}

func TestBucketInTheHostName(t *testing.T) {
	f := serve(t)
	f.put("x", sdk.PutObjectInput{}).OK(t)
	got := f.get(sdk.GetObjectInput{}, func(o *sdk.Options) {
		o.BaseEndpoint = new("http://localhost")
		o.HTTPClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			apitest.Equal(t, "address", address, "scripts.localhost:80")
			return net.Dial(network, strings.TrimPrefix(*f.config.BaseEndpoint, "http://"))
		}}}
	}).OK(t)
	apitest.Equal(t, "content", got.text, "x")
}

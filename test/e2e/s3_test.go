package e2e

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

// s3Journey is what a user does with the AWS CLI, in a new bucket. The large
// file travels in parts. Each check has a line of its own, so that bash -e stops at it.
const s3Journey = `
set -x -o pipefail
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
mkdir -p in/deep/er
head -c 9000000 /dev/urandom > in/large
: > in/empty
echo one > 'in/deep/er/a b+c%20&é?.sh'

aws s3 mb s3://$bucket
aws s3 sync in s3://$bucket/in
aws s3 mv s3://$bucket/in s3://$bucket/moved --recursive
test "$(aws s3 ls s3://$bucket | xargs)" = 'PRE moved/'
aws s3 cp s3://$bucket/moved out --recursive
diff -r in out
aws s3 rb s3://$bucket --force
`

func TestObjectsThroughTheCLI(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("objects")
	c.Permit(apitest.Allow("s3:CreateBucket s3:DeleteBucket s3:ListBucket", "arn:aws:s3:::node"),
		apitest.Allow("s3:GetObject s3:GetObjectTagging s3:PutObject s3:DeleteObject", "arn:aws:s3:::node/*"))
	c.CreateGroup("compute", 0, 1) // the login node has its role
	onHost := c.TryProgram("", "bash", "-ec", "bucket=host"+s3Journey)
	onNode := c.Try("", "exec", c.Name, "--", "bash", "-ec", "bucket=node"+s3Journey)
	for bucket, result := range map[string]rig.Result{"host": onHost, "node": onNode} {
		if result.Code != 0 || !strings.HasSuffix(result.Stdout, "remove_bucket: "+bucket) {
			t.Errorf("on the %s:\n%s\n%s", bucket, result.Stdout, result.Stderr)
		}
	}
	if left, err := os.ReadDir(statedir.Dir(c.Home).ObjectsDir()); err != nil || len(left) > 0 {
		t.Errorf("the store's folder still has %v (%v)", left, err)
	}
}

func TestObjectVersionsOutliveACrash(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	client, bucket, key := s3.NewFromConfig(m.Config()), new("scripts"), new("boot.sh")
	_, err := client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: bucket})
	m.Check(err)
	m.AWS("s3api", "put-bucket-versioning", "--bucket", *bucket, "--versioning-configuration", "Status=Enabled")
	var acknowledged []string
	for _, text := range []string{"first", "second"} {
		out, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: bucket, Key: key, Body: strings.NewReader(text)})
		m.Check(err)
		acknowledged = append(acknowledged, *out.VersionId)
	}

	files := func() string {
		entries, err := os.ReadDir(statedir.Dir(m.Home).ObjectsDir())
		m.Check(err)
		return strings.Repeat("file ", len(slices.DeleteFunc(entries, fs.DirEntry.IsDir)))
	}
	rest, sender := io.Pipe()
	unfinished := io.MultiReader(strings.NewReader(strings.Repeat("x", 1<<16)), rest)
	cutOff := make(chan error)
	go func() {
		_, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: bucket, Key: key, Body: unfinished, ContentLength: new(int64(1 << 20))},
			s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
		cutOff <- err
	}()
	rig.UntilEqual(t, "the store's folder", "file file file ", files)
	m.Kill()
	m.Check(sender.Close())
	if err := <-cutOff; err == nil {
		t.Error("an upload that was cut off succeeded")
	}

	m.Up()
	rig.UntilEqual(t, "the store's folder", "file file ", files)
	contains(t, m.Run("storage", "list"), "stray-objects")
	listed := m.AWS("s3api", "list-object-versions", "--bucket", *bucket, "--query", "Versions[].VersionId")
	if want := acknowledged[1] + "\t" + acknowledged[0]; listed != want {
		t.Errorf("the versions are %q, want %q", listed, want)
	}
	saved := filepath.Join(t.TempDir(), "saved")
	m.AWS("s3api", "get-object", "--bucket", *bucket, "--key", *key, "--version-id", acknowledged[0], saved)
	if text, err := os.ReadFile(saved); string(text) != "first" {
		t.Errorf("the first version has %q (%v)", text, err)
	}
}

// replyReader is a client that minds namespaces. It notes each element of a reply that is not in the root's.
type replyReader struct {
	roots, strays []string
}

func (r *replyReader) Do(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	err = errors.Join(err, response.Body.Close())
	response.Body = io.NopCloser(bytes.NewReader(body))
	var root xml.Name
	for decoder := xml.NewDecoder(bytes.NewReader(body)); ; {
		token, end := decoder.Token()
		if end != nil {
			return response, err
		}
		if element, ok := token.(xml.StartElement); ok && root.Local == "" {
			root = element.Name
			r.roots = append(r.roots, root.Space)
		} else if ok && element.Name.Space != root.Space {
			r.strays = append(r.strays, root.Local+">"+element.Name.Local)
		}
	}
}

func TestXMLRepliesAreInTheirServicesNamespaces(t *testing.T) {
	t.Parallel()
	m, ctx, reader := rig.Start(t, ""), t.Context(), new(replyReader)
	m.Upload("kept", "text")
	m.Upload("folder/deleted", "text")
	config := m.Config()
	config.HTTPClient = reader
	client, bucket, key := s3.NewFromConfig(config), new(rig.Bucket), new("parts")
	apitest.Call(client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: bucket, Delete: &types.Delete{Objects: []types.ObjectIdentifier{{Key: new("folder/deleted")}}}})).OK(t)
	apitest.Call(client.CopyObject(ctx, &s3.CopyObjectInput{Bucket: bucket, Key: new("folder/copy"), CopySource: new("scripts/kept")})).OK(t)
	upload := apitest.Call(client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: bucket, Key: key})).OK(t).UploadId
	part := apitest.Call(client.UploadPartCopy(ctx, &s3.UploadPartCopyInput{Bucket: bucket, Key: key, UploadId: upload, PartNumber: new(int32(1)), CopySource: new("scripts/kept")})).OK(t)
	apitest.Call(client.ListParts(ctx, &s3.ListPartsInput{Bucket: bucket, Key: key, UploadId: upload})).OK(t)
	apitest.Call(client.ListMultipartUploads(ctx, &s3.ListMultipartUploadsInput{Bucket: bucket})).OK(t)
	parts := &types.CompletedMultipartUpload{Parts: []types.CompletedPart{{PartNumber: new(int32(1)), ETag: part.CopyPartResult.ETag}}}
	apitest.Call(client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{Bucket: bucket, Key: key, UploadId: upload, MultipartUpload: parts})).OK(t)
	apitest.Call(client.ListBuckets(ctx, nil)).OK(t)
	apitest.Call(client.ListObjects(ctx, &s3.ListObjectsInput{Bucket: bucket})).OK(t)
	apitest.Call(client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: bucket, Delimiter: new("/")})).OK(t)
	apitest.Call(client.ListObjectVersions(ctx, &s3.ListObjectVersionsInput{Bucket: bucket})).OK(t)
	acl := apitest.Call(client.GetBucketAcl(ctx, &s3.GetBucketAclInput{Bucket: bucket})).OK(t)
	equal(t, "the grantee's type", acl.Grants[0].Grantee.Type, types.TypeCanonicalUser)

	apitest.Call(ec2.NewFromConfig(config).DescribeSubnets(ctx, nil)).OK(t)
	apitest.Call(iam.NewFromConfig(config).ListPolicies(ctx, nil)).OK(t)
	apitest.Call(sts.NewFromConfig(config).GetCallerIdentity(ctx, nil)).OK(t)
	apitest.Call(cloudformation.NewFromConfig(config).ListTypes(ctx, nil)).OK(t)
	apitest.Equal(t, "elements outside their root's namespace", reader.strays, nil)
	apitest.Equal(t, "the roots' namespaces", slices.Compact(reader.roots), []string{
		"http://s3.amazonaws.com/doc/2006-03-01/", "http://ec2.amazonaws.com/doc/2016-11-15/", "https://iam.amazonaws.com/doc/2010-05-08/",
		"https://sts.amazonaws.com/doc/2011-06-15/", "http://cloudformation.amazonaws.com/doc/2010-05-15/",
	})
}

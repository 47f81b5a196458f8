package s3_test

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/s3"
)

var firstPart = strings.Repeat("a", s3.MinPartBytes)

type upload struct {
	fixture
	id        *string
	algorithm types.ChecksumAlgorithm
}

func (f fixture) begin(algorithm types.ChecksumAlgorithm) upload {
	in := &sdk.CreateMultipartUploadInput{Bucket: bucket, Key: key, ChecksumAlgorithm: algorithm, ContentType: new("a/b")}
	return upload{f, apitest.Call(f.CreateMultipartUpload(f.t.Context(), in)).OK(f.t).UploadId, algorithm}
}

func (u upload) part(number int32, text string) types.CompletedPart {
	out := apitest.Call(u.UploadPart(u.t.Context(), &sdk.UploadPartInput{
		Bucket: bucket, Key: key, UploadId: u.id, PartNumber: &number, Body: strings.NewReader(text), ChecksumAlgorithm: u.algorithm,
	})).OK(u.t)
	return types.CompletedPart{PartNumber: &number, ETag: out.ETag, ChecksumCRC32: out.ChecksumCRC32, ChecksumSHA256: out.ChecksumSHA256}
}

func (u upload) complete(in sdk.CompleteMultipartUploadInput, parts ...types.CompletedPart) apitest.Outcome[*sdk.CompleteMultipartUploadOutput] {
	in.Bucket, in.Key, in.UploadId, in.MultipartUpload = bucket, key, u.id, &types.CompletedMultipartUpload{Parts: parts}
	return apitest.Call(u.CompleteMultipartUpload(u.t.Context(), &in))
}

func TestMultipartUpload(t *testing.T) {
	f, ctx := serve(t), t.Context()
	u := f.begin("")
	replaced, two, one, three := u.part(2, "old"), u.part(2, "b"), u.part(1, firstPart), u.part(3, "c")
	var sizes []int64
	for pages := sdk.NewListPartsPaginator(f, &sdk.ListPartsInput{Bucket: bucket, Key: key, UploadId: u.id, MaxParts: new(int32(1))}); pages.HasMorePages(); {
		sizes = append(sizes, *apitest.Call(pages.NextPage(ctx)).OK(t).Parts[0].Size)
	}
	apitest.Equal(t, "parts", sizes, []int64{s3.MinPartBytes, 1, 1})

	var plain sdk.CompleteMultipartUploadInput
	u.complete(plain, two, one).Fails(t, "InvalidPartOrder")
	u.complete(plain, one, replaced).Fails(t, "InvalidPart", "part 2")
	u.complete(plain, one, two, three).Fails(t, "EntityTooSmall", "part 2")
	u.complete(sdk.CompleteMultipartUploadInput{MpuObjectSize: new(int64(1))}, one, two).Fails(t, "InvalidArgument", "MpuObjectSize")
	u.complete(sdk.CompleteMultipartUploadInput{ChecksumCRC64NVME: new("AAAAAAAAAAA=")}, one, two).Fails(t, "BadDigest")
	f.get(sdk.GetObjectInput{}).Fails(t, "NoSuchKey")

	a, b := md5.Sum([]byte(firstPart)), md5.Sum([]byte("b"))
	for range 2 { // a client whose reply was lost asks again
		apitest.Equal(t, "ETag", *u.complete(plain, one, two).OK(t).ETag, fmt.Sprintf(`"%x-2"`, md5.Sum(append(a[:], b[:]...))))
	}
	got := f.get(sdk.GetObjectInput{}).OK(t)
	apitest.Equal(t, "object", []any{got.text == firstPart+"b", *got.ContentType, got.ChecksumType}, []any{true, "a/b", types.ChecksumTypeFullObject})
}

func TestCompositeChecksum(t *testing.T) {
	u := serve(t).begin("SHA256")
	a, b := sha256.Sum256([]byte(firstPart)), sha256.Sum256([]byte("b"))
	whole := sha256.Sum256(append(a[:], b[:]...))
	done := u.complete(sdk.CompleteMultipartUploadInput{}, u.part(1, firstPart), u.part(2, "b")).OK(t)
	apitest.Equal(t, "checksum", []any{*done.ChecksumSHA256, done.ChecksumType}, []any{base64.StdEncoding.EncodeToString(whole[:]) + "-2", types.ChecksumTypeComposite})
}

func TestCopiedPartAndAbort(t *testing.T) {
	f, ctx := serve(t), t.Context()
	f.put("0123456789", sdk.PutObjectInput{Key: new("source")}).OK(t)
	u, aborted := f.begin(""), f.begin("")
	copyPart := func(u upload, span string) apitest.Outcome[*sdk.UploadPartCopyOutput] {
		return apitest.Call(f.UploadPartCopy(ctx, &sdk.UploadPartCopyInput{
			Bucket: bucket, Key: key, UploadId: u.id, PartNumber: new(int32(1)), CopySource: new("scripts/source"), CopySourceRange: &span,
		}))
	}
	apitest.Call(f.AbortMultipartUpload(ctx, &sdk.AbortMultipartUploadInput{Bucket: bucket, Key: key, UploadId: aborted.id})).OK(t)
	copyPart(aborted, "bytes=2-4").Fails(t, "NoSuchUpload", *aborted.id)
	left := apitest.Call(f.ListMultipartUploads(ctx, &sdk.ListMultipartUploadsInput{Bucket: bucket})).OK(t).Uploads
	apitest.Equal(t, "uploads", []any{len(left), left[0].UploadId}, []any{1, u.id})

	copyPart(u, "bytes=2-10").Fails(t, "InvalidArgument", "10 bytes")
	part := types.CompletedPart{PartNumber: new(int32(1)), ETag: copyPart(u, "bytes=2-4").OK(t).CopyPartResult.ETag}
	u.complete(sdk.CompleteMultipartUploadInput{}, part).OK(t)
	apitest.Equal(t, "content", f.get(sdk.GetObjectInput{}).OK(t).text, "234")
}

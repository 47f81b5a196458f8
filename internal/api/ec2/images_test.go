package ec2_test

import (
	"slices"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/store"
)

func TestSampleImages(t *testing.T) {
	f, ctx := serve(t), t.Context()
	find := func(pattern string) []types.Image {
		filters := slices.Concat(where("name", pattern), where("owner-alias", "amazon"), where("state", "available"))
		return apitest.Call(f.DescribeImages(ctx, &sdk.DescribeImagesInput{Filters: filters, Owners: []string{"amazon"}})).OK(t).Images
	}
	newest := slices.MaxFunc(find("aws-pcs-sample_ami-amzn2-arm64-slurm-2?.*"), func(a, b types.Image) int {
		return strings.Compare(*a.CreationDate, *b.CreationDate)
	})
	// Users' stacks and state files hold the id, so it must never change.
	apitest.Equal(t, "the newest", []string{*newest.Name, *newest.ImageId, string(newest.Architecture)},
		[]string{"aws-pcs-sample_ami-amzn2-arm64-slurm-26.05-2026-05-01", "ami-055733db5c0bf132b", "arm64"})
	stands := apitest.Call(store.Read(ctx, f.db, func(tx *store.Tx) (bool, error) { return ec2.ImageAlias(tx, *newest.ImageId) })).OK(t)
	apitest.Equal(t, "stands for the stock image", stands, true)

	apitest.Equal(t, "a real image with a sample's name", each(find(sampleImage+"*"), func(i types.Image) string { return *i.ImageId }), []string{"ami-01"})
	for _, sample := range ec2.SampleImages() {
		byID := apitest.Call(f.DescribeImages(ctx, &sdk.DescribeImagesInput{ImageIds: []string{sample.ID}})).OK(t).Images
		apitest.Equal(t, "by id", each(byID, func(i types.Image) string { return *i.Name }), []string{sample.Name})
	}
}

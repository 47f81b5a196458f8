package ec2_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/ec2"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/adopt"
	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const sampleImage = "aws-pcs-sample_ami-al2023-x86_64-slurm-25.11"

var launched = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)

// fleet is the instances of the default region.
type fleet struct {
	mu        sync.Mutex
	instances []ec2.Instance
	// read counts the instances that Instances has returned.
	read int
	// retagged has each id that TagsChanged was told.
	retagged []string
}

func (f *fleet) add(instances ...ec2.Instance) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.instances = append(f.instances, instances...)
}

func (f *fleet) Instances(_ context.Context, region string, ids []string) ([]ec2.Instance, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if region != account.DefaultRegion {
		return nil, nil
	}
	found := slices.DeleteFunc(slices.Clone(f.instances), func(i ec2.Instance) bool { return len(ids) > 0 && !slices.Contains(ids, i.ID) })
	f.read += len(found)
	return found, nil
}

func (f *fleet) Terminate(_ context.Context, _ string, ids []string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range f.instances {
		if slices.Contains(ids, f.instances[i].ID) {
			f.instances[i].State = "terminated"
		}
	}
	return nil
}

func (f *fleet) TagsChanged(id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.retagged = append(f.retagged, id)
}

type fixture struct {
	*sdk.Client
	config aws.Config
	db     *store.DB
	fleet  *fleet
}

func serve(t *testing.T) fixture {
	f := fixture{db: apitest.DB(t), fleet: &fleet{}}
	catalog := apitest.Call(instancetype.NewCatalog([]instancetype.Type{{Name: "lab.big", VCPUs: 7, MemoryMiB: 100}})).OK(t)
	images := func() ([]ec2.Image, error) {
		return []ec2.Image{
			{ID: "ami-01", Name: sampleImage, SlurmVersion: "24.11", Architecture: "x86_64", CreatedAt: launched},
			{ID: "ami-02", Name: "mine*", SlurmVersion: "24.11", Architecture: "x86_64", CreatedAt: launched},
		}, nil
	}
	f.config = apitest.Serve(t, "ec2", ec2.New(f.db, catalog, images, f.fleet, apitest.Log(t)))
	f.Client = sdk.NewFromConfig(f.config)
	return f
}

func where(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

func tag(key, value string) types.Tag { return types.Tag{Key: &key, Value: &value} }

func tagged(resource types.ResourceType, tags ...types.Tag) []types.TagSpecification {
	return []types.TagSpecification{{ResourceType: resource, Tags: tags}}
}

func each[T, V any](items []T, field func(T) V) (values []V) {
	for _, item := range items {
		values = append(values, field(item))
	}
	return values
}

func TestRefusals(t *testing.T) {
	f, ctx := serve(t), t.Context()
	apitest.Call(f.DescribeVolumes(ctx, nil)).Fails(t, "InvalidAction", "Muster does not support", "DescribeVolumes")
	apitest.Call(f.CreateVpc(ctx, &sdk.CreateVpcInput{CidrBlock: new("10.0.0.0/16"), Ipv6Pool: new("p")})).Fails(t, "UnknownParameter", "Ipv6Pool")
	apitest.Call(f.CreateVpc(ctx, nil)).Fails(t, "MissingParameter", "CidrBlock")
	apitest.Call(f.DescribeVpcs(ctx, &sdk.DescribeVpcsInput{Filters: where("vpcid", "x")})).Fails(t, "InvalidParameterValue", `"vpcid"`, "did you mean vpc-id")
	apitest.Call(f.DescribeRegions(ctx, &sdk.DescribeRegionsInput{Filters: where("tag:a", "x")})).Fails(t, "InvalidParameterValue", "tag:a")
	apitest.Call(f.DescribeVpcs(ctx, &sdk.DescribeVpcsInput{Filters: where("vpc-id", slices.Repeat([]string{"x"}, 201)...)})).Fails(t, "FilterLimitExceeded")
	apitest.Call(f.DescribeVpcs(ctx, &sdk.DescribeVpcsInput{NextToken: new("x")})).Fails(t, "InvalidPaginationToken")
	apitest.Call(f.DescribeVpcs(ctx, &sdk.DescribeVpcsInput{MaxResults: new(int32(0))})).Fails(t, "InvalidParameterValue", "MaxResults")

	apitest.Call(sdk.NewFromConfig(apitest.WithKey(f.config, apitest.InstanceKey, apitest.Secret)).DescribeVpcs(ctx, nil)).Fails(t, "UnauthorizedOperation")
	apitest.Call(sdk.NewFromConfig(apitest.WithKey(f.config, apitest.OperatorKey, "wrong")).DescribeVpcs(ctx, nil)).Fails(t, "AuthFailure")
}

func TestDryRunChecksAndChangesNothing(t *testing.T) {
	f, ctx := serve(t), t.Context()
	apitest.Call(f.CreateVpc(ctx, &sdk.CreateVpcInput{CidrBlock: new("10.0.0.0/16"), DryRun: new(true)})).Fails(t, "DryRunOperation")
	apitest.Call(f.CreateVpc(ctx, &sdk.CreateVpcInput{CidrBlock: new("10.0.0.0/8"), DryRun: new(true)})).Fails(t, "InvalidVpc.Range")
	apitest.Equal(t, "VPCs", len(apitest.Call(f.DescribeVpcs(ctx, &sdk.DescribeVpcsInput{DryRun: new(false)})).OK(t).Vpcs), 1)
}

func TestImages(t *testing.T) {
	f, ctx := serve(t), t.Context()
	ids := func(in sdk.DescribeImagesInput) []string {
		return each(apitest.Call(f.DescribeImages(ctx, &in)).OK(t).Images, func(i types.Image) string { return *i.ImageId })
	}
	for pattern, want := range map[string][]string{
		"aws-pcs-sample_ami-*-slurm-25.11*": {"ami-01"}, "*": {"ami-01", "ami-02"}, `*\*`: {"ami-02"},
		"m?ne??": {"ami-02"}, "mine": nil, "MINE*": nil, "m.ne*": nil, "(": nil,
	} {
		filters := slices.Concat(where("name", pattern), where("owner-alias", "amazon"), where("state", "available"))
		apitest.Equal(t, pattern, ids(sdk.DescribeImagesInput{Filters: filters, Owners: []string{"self"}}), want)
	}
	apitest.Equal(t, "another's", ids(sdk.DescribeImagesInput{Owners: []string{"099720109477"}}), nil)
	first := apitest.Call(f.DescribeImages(ctx, &sdk.DescribeImagesInput{Owners: []string{account.ID}})).OK(t).Images[0]
	apitest.Equal(t, "date", *first.CreationDate, "2030-01-31T12:00:00.000Z")

	foreign := sdk.DescribeImagesInput{ImageIds: []string{"ami-0123abcd"}}
	apitest.Call(f.DescribeImages(ctx, &foreign)).Fails(t, "InvalidAMIID.NotFound", "muster adopt ami-0123abcd")
	apitest.Call(store.Write(ctx, f.db, func(tx *store.Tx) (bool, error) {
		_, created, err := adopt.ID(tx, account.DefaultRegion, "ami-0123abcd")
		return created, err
	})).OK(t)
	apitest.Equal(t, "adopted", ids(foreign), foreign.ImageIds)
}

func TestInstanceTypes(t *testing.T) {
	f, ctx := serve(t), t.Context()
	got := apitest.Call(f.DescribeInstanceTypes(ctx, &sdk.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{"p5.48xlarge", "lab.big"}})).OK(t).InstanceTypes
	own, p5 := got[0], got[1]
	apitest.Equal(t, "own", *own.VCpuInfo.DefaultCores, 7)
	apitest.Equal(t, "p5", []any{*p5.VCpuInfo.DefaultVCpus, *p5.VCpuInfo.DefaultCores, *p5.MemoryInfo.SizeInMiB, *p5.GpuInfo.Gpus[0].Count, *p5.GpuInfo.Gpus[0].Name},
		[]any{int32(192), int32(96), int64(2 << 20), int32(8), "H100"})
	apitest.Call(f.DescribeInstanceTypes(ctx, &sdk.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{"c6i.xlarg"}})).
		Fails(t, "InvalidInstanceType", "did you mean c6i.xlarge")

	var offered []string
	in := &sdk.DescribeInstanceTypeOfferingsInput{
		LocationType: "availability-zone-id", MaxResults: new(int32(5)),
		Filters: slices.Concat(where("instance-type", "hpc7g.*"), where("location", "use1-az1", "use1-az6")),
	}
	pages := 0
	for p := sdk.NewDescribeInstanceTypeOfferingsPaginator(f, in); p.HasMorePages(); pages++ {
		for _, o := range apitest.Call(p.NextPage(ctx)).OK(t).InstanceTypeOfferings {
			offered = append(offered, string(o.InstanceType)+" "+*o.Location)
		}
	}
	apitest.Equal(t, "pages", pages, 2)
	apitest.Equal(t, "offerings", offered, []string{
		"hpc7g.16xlarge use1-az1", "hpc7g.16xlarge use1-az6", "hpc7g.4xlarge use1-az1", "hpc7g.4xlarge use1-az6", "hpc7g.8xlarge use1-az1", "hpc7g.8xlarge use1-az6",
	})
}

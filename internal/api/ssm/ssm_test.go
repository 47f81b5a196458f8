package ssm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/ssm"
	ssmrecords "github.com/muster-hpc/muster/internal/aws/ssm"
)

const stockImage = "ami-0123456789abcdef0"

type client struct {
	*sdk.Client
	t      *testing.T
	config aws.Config
}

func serve(t *testing.T) client {
	config := apitest.Serve(t, ssm.SigningName, ssm.New(ssmrecords.Parameters{DB: apitest.DB(t), StockImage: stockImage}, apitest.Log(t)))
	return client{sdk.NewFromConfig(config), t, config}
}

func (c client) put(name, value string, typ types.ParameterType) apitest.Outcome[*sdk.PutParameterOutput] {
	return apitest.Call(c.PutParameter(c.t.Context(), &sdk.PutParameterInput{Name: &name, Value: &value, Type: typ, Overwrite: new(true)}))
}

func (c client) get(name string) apitest.Outcome[*sdk.GetParameterOutput] {
	return apitest.Call(c.GetParameter(c.t.Context(), &sdk.GetParameterInput{Name: &name, WithDecryption: new(true)}))
}

func (c client) under(path string, recursive bool) (names []string) {
	pages := sdk.NewGetParametersByPathPaginator(c, &sdk.GetParametersByPathInput{Path: &path, Recursive: &recursive, MaxResults: new(int32(2))})
	for pages.HasMorePages() {
		for _, p := range apitest.Call(pages.NextPage(c.t.Context())).OK(c.t).Parameters {
			names = append(names, *p.Name)
		}
	}
	return names
}

func (c client) described(filters ...types.ParameterStringFilter) (names []string) {
	for _, p := range apitest.Call(c.DescribeParameters(c.t.Context(), &sdk.DescribeParametersInput{ParameterFilters: filters})).OK(c.t).Parameters {
		names = append(names, *p.Name)
	}
	return names
}

func TestVersions(t *testing.T) {
	c, ctx := serve(t), t.Context()
	first := &sdk.PutParameterInput{Name: new("/hpc/size"), Value: new("1"), Type: "String", Description: new("nodes"), AllowedPattern: new(`(?!0)\d+`)}
	apitest.Call(c.PutParameter(ctx, first)).OK(t)
	apitest.Call(c.PutParameter(ctx, first)).Fails(t, "ParameterAlreadyExists", "/hpc/size")
	c.put("/hpc/size", "2x", "").Fails(t, "ValidationException", "AllowedPattern")
	for version := int64(2); version <= 102; version++ {
		apitest.Equal(t, "version", c.put("/hpc/size", fmt.Sprint(version), "").OK(t).Version, version)
	}
	latest := c.get("/hpc/size").OK(t).Parameter
	apitest.Equal(t, "latest", *latest.Value, "102")
	third := c.get(*latest.ARN + ":3").OK(t).Parameter
	apitest.Equal(t, "third", []string{*third.Value, *third.Selector}, []string{"3", ":3"})
	c.get("/hpc/size:2").Fails(t, "ParameterVersionNotFound", "3 to 102")
	c.get("/hpc/size:stable").Fails(t, "ParameterVersionNotFound", "labels")
	oldest := apitest.Call(c.GetParameterHistory(ctx, &sdk.GetParameterHistoryInput{Name: first.Name})).OK(t).Parameters[0]
	apitest.Equal(t, "oldest", []string{*oldest.Value, *oldest.Description}, []string{"3", "nodes"})
	apitest.Call(c.GetParameter(ctx, &sdk.GetParameterInput{Name: first.Name}, func(o *sdk.Options) { o.Region = "eu-west-1" })).Fails(t, "ParameterNotFound")

	deleted := apitest.Call(c.DeleteParameters(ctx, &sdk.DeleteParametersInput{Names: []string{"/hpc/size", "other"}})).OK(t)
	apitest.Equal(t, "deleted", [][]string{deleted.DeletedParameters, deleted.InvalidParameters}, [][]string{{"/hpc/size"}, {"other"}})
	apitest.Call(c.DeleteParameter(ctx, &sdk.DeleteParameterInput{Name: first.Name})).Fails(t, "ParameterNotFound")
	apitest.Equal(t, "a new series", c.put("/hpc/size", "x", "String").OK(t).Version, 1)
	c.get("/hpc/size:50").Fails(t, "ParameterVersionNotFound")
}

func TestListings(t *testing.T) {
	c, ctx := serve(t), t.Context()
	for _, name := range []string{"/a/z", "/a/b/c", "/a/y", "/a/x", "/ab/c", "top"} {
		c.put(name, "v", "String").OK(t)
	}
	c.put("/a/list", "1,2", "StringList").OK(t)
	apitest.Equal(t, "one level", c.under("/a", false), []string{"/a/list", "/a/x", "/a/y", "/a/z"})
	apitest.Equal(t, "recursive", c.under("/a/", true), []string{"/a/b/c", "/a/list", "/a/x", "/a/y", "/a/z"})
	apitest.Equal(t, "root", c.under("/", false), []string{"top"})

	tag := &sdk.AddTagsToResourceInput{ResourceType: "Parameter", ResourceId: new("top"), Tags: []types.Tag{{Key: new("team"), Value: new("hpc")}}}
	apitest.Call(c.AddTagsToResource(ctx, tag)).OK(t)
	tags := apitest.Call(c.ListTagsForResource(ctx, &sdk.ListTagsForResourceInput{ResourceType: "Parameter", ResourceId: new("/top")})).OK(t)
	apitest.Equal(t, "tags", tags.TagList, tag.Tags)
	apitest.Equal(t, "by tag", c.described(types.ParameterStringFilter{Key: new("tag:team")}), []string{"top"})
	apitest.Call(c.RemoveTagsFromResource(ctx, &sdk.RemoveTagsFromResourceInput{ResourceType: "Parameter", ResourceId: new("top"), TagKeys: []string{"team"}})).OK(t)
	apitest.Equal(t, "untagged", c.described(types.ParameterStringFilter{Key: new("tag:team")}), nil)
	apitest.Equal(t, "by type", c.described(types.ParameterStringFilter{Key: new("Type"), Values: []string{"StringList"}}), []string{"/a/list"})
	apitest.Equal(t, "by prefix", c.described(types.ParameterStringFilter{Key: new("Name"), Option: new("BeginsWith"), Values: []string{"/ab"}}), []string{"/ab/c"})

	many := apitest.Call(c.GetParameters(ctx, &sdk.GetParametersInput{Names: []string{"top", "gone", "/a/x:2", "top"}})).OK(t)
	apitest.Equal(t, "found", len(many.Parameters), 1)
	apitest.Equal(t, "missing", many.InvalidParameters, []string{"/a/x:2", "gone"})
}

func TestBuiltIn(t *testing.T) {
	c := serve(t)
	for name, want := range map[string]string{
		"/cdk-bootstrap/hnb659fds/version":                                                   "34",
		"/aws/service/pcs/ami/dlami-base-ubuntu2404/x86_64/latest/ami-id":                    stockImage,
		"/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-6.1-x86_64:75":               stockImage,
		"/aws/service/ami-amazon-linux-latest/amzn2-ami-hvm-arm64-gp2":                       stockImage,
		"/aws/service/canonical/ubuntu/server/22.04/stable/current/amd64/hvm/ebs-gp2/ami-id": stockImage,
	} {
		apitest.Equal(t, name, *c.get(name).OK(t).Parameter.Value, want)
		name, _, _ = strings.Cut(name, ":")
		c.put(name, "mine", "String").Fails(t, "ValidationException", "Name")
		apitest.Call(c.DeleteParameter(t.Context(), &sdk.DeleteParameterInput{Name: &name})).Fails(t, "AccessDeniedException", "read-only")
	}
	c.get("/aws/service/ami-windows-latest/Windows_Server-2022-English-Full-Base").Fails(t, "ParameterNotFound", "Amazon Linux")
	apitest.Equal(t, "public", len(c.under("/aws/service/pcs", true)), 2)
	apitest.Equal(t, "own", c.under("/", true), nil)
}

func TestJobsReadSecretsButNoPrivateKey(t *testing.T) {
	c := serve(t)
	c.put("/ec2/keypair/key-1", "old key", "SecureString").OK(t)
	c.put("/ec2/keypair/key-1", "key", "SecureString").OK(t)
	c.put("/ec2/password", "hunter2", "SecureString").OK(t)
	key := c.get("/ec2/keypair/key-1").OK(t).Parameter

	job := client{Client: sdk.NewFromConfig(apitest.WithKey(c.config, apitest.RoleKey, apitest.Secret)), t: t}
	apitest.Equal(t, "decrypted", *job.get("/ec2/password").OK(t).Parameter.Value, "hunter2")
	if opaque := apitest.Call(job.GetParameter(t.Context(), &sdk.GetParameterInput{Name: new("/ec2/password")})).OK(t); *opaque.Parameter.Value == "hunter2" {
		t.Error("a SecureString was shown without WithDecryption")
	}
	const denied = "AccessDeniedException"
	for _, name := range []string{*key.Name, *key.ARN, *key.Name + ":1", "ec2/keypair/key-1", " " + *key.Name} {
		job.get(name).Fails(t, denied, "private key")
		apitest.Call(job.GetParameters(t.Context(), &sdk.GetParametersInput{Names: []string{name}})).Fails(t, denied)
	}
	apitest.Call(job.GetParameterHistory(t.Context(), &sdk.GetParameterHistoryInput{Name: key.Name})).Fails(t, denied)
	apitest.Equal(t, "by path", job.under("/", true), []string{"/ec2/password"})
	apitest.Equal(t, "described", job.described(), []string{"/ec2/password"})
	job.put("/ec2/password", "mine", "").Fails(t, denied)
}

func TestBadInput(t *testing.T) {
	c := serve(t)
	for want, in := range map[string]sdk.PutParameterInput{
		"single slashes":           {Name: new("/a//b")},
		"letters, digits":          {Name: new("a b")},
		"start with a slash":       {Name: new("a/b")},
		"reserved":                 {Name: new("/SSM/x")},
		"15 levels":                {Name: new(strings.Repeat("/a", 16))},
		"too long":                 {Name: new(strings.Repeat("a", 1000))},
		"must not be empty":        {Value: new("")},
		"with Tier set":            {Value: new(strings.Repeat("x", 4097))},
		"8193 bytes":               {Value: new(strings.Repeat("x", 8193)), Tier: "Advanced"},
		"starts with ami-":         {DataType: new("aws:ec2:image")},
		"KMS":                      {KeyId: new("alias/mine")},
		"do not expire":            {Policies: new(`[{"Type":"Expiration"}]`)},
		"not a regular expression": {AllowedPattern: new("a)|(?:.*")},
		"simplify":                 {AllowedPattern: new("(a+)+b"), Value: new(strings.Repeat("a", 100))},
	} {
		in.Type = "String"
		if in.Name == nil {
			in.Name = new("p")
		}
		if in.Value == nil {
			in.Value = new("v")
		}
		apitest.Call(c.PutParameter(t.Context(), &in)).Fails(t, "ValidationException", want)
	}
	c.put("p", "v", "").Fails(t, "ValidationException", "Type")
	apitest.Equal(t, "stored", c.described(), nil)
	large := &sdk.PutParameterInput{Name: new("p"), Type: "String", Value: new(strings.Repeat("x", 5000)), Tier: "Intelligent-Tiering"}
	apitest.Equal(t, "tier", apitest.Call(c.PutParameter(t.Context(), large)).OK(t).Tier, "Advanced")
}

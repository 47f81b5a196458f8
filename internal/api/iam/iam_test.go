package iam_test

import (
	"net/url"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/iam"
)

const (
	document = `{"Statement": [{"Effect": "Allow", "Action": "pcs:*", "Resource": "arn:a+b 100%"}]}`
	managed  = "arn:aws:iam::aws:policy/service-role/Example"
)

func newClient(t *testing.T) *sdk.Client {
	return sdk.NewFromConfig(apitest.Serve(t, "iam", iam.New(apitest.DB(t), apitest.Log(t))))
}

func createRole(t *testing.T, client *sdk.Client, name, path string) *types.Role {
	t.Helper()
	return apitest.Call(client.CreateRole(t.Context(), &sdk.CreateRoleInput{RoleName: &name, Path: &path, AssumeRolePolicyDocument: new(document)})).OK(t).Role
}

func TestRoles(t *testing.T) {
	client, ctx := newClient(t), t.Context()
	created := createRole(t, client, "Nodes", "/aws-pcs/")
	apitest.Equal(t, "ARN", *created.Arn, "arn:aws:iam::000000000000:role/aws-pcs/Nodes")
	apitest.Equal(t, "trust", apitest.Call(url.PathUnescape(*created.AssumeRolePolicyDocument)).OK(t), document)
	elsewhere := func(o *sdk.Options) { o.Region = "eu-west-1" }
	apitest.Equal(t, "role", apitest.Call(client.GetRole(ctx, &sdk.GetRoleInput{RoleName: new("nodes")}, elsewhere)).OK(t).Role, created)

	createRole(t, client, "Other", "/")
	createRole(t, client, "More", "/aws-pcs/x/")
	var names []string
	for pages := sdk.NewListRolesPaginator(client, &sdk.ListRolesInput{PathPrefix: new("/aws-pcs/"), MaxItems: new(int32(1))}); pages.HasMorePages(); {
		roles := apitest.Call(pages.NextPage(ctx)).OK(t).Roles
		apitest.Equal(t, "page size", len(roles), 1)
		names = append(names, *roles[0].RoleName)
	}
	apitest.Equal(t, "listed", names, []string{"More", "Nodes"})

	tags := []types.Tag{{Key: new("a"), Value: new("")}, {Key: new("b"), Value: new("2")}}
	apitest.Call(client.TagRole(ctx, &sdk.TagRoleInput{RoleName: created.RoleName, Tags: tags})).OK(t)
	apitest.Call(client.UntagRole(ctx, &sdk.UntagRoleInput{RoleName: created.RoleName, TagKeys: []string{"b"}})).OK(t)
	apitest.Equal(t, "tags", apitest.Call(client.ListRoleTags(ctx, &sdk.ListRoleTagsInput{RoleName: created.RoleName})).OK(t).Tags, tags[:1])
}

func TestBadRoles(t *testing.T) {
	client, ctx := newClient(t), t.Context()
	createRole(t, client, "taken", "/")
	for _, c := range []struct {
		code, word string
		change     func(*sdk.CreateRoleInput)
	}{
		{"EntityAlreadyExists", "TAKEN", func(in *sdk.CreateRoleInput) { in.RoleName = new("TAKEN") }},
		{"ValidationError", "RoleName", func(in *sdk.CreateRoleInput) { in.RoleName = new("a/b") }},
		{"ValidationError", "Path", func(in *sdk.CreateRoleInput) { in.Path = new("/open") }},
		{"ValidationError", "reserved", func(in *sdk.CreateRoleInput) { in.Path = new("/aws-service-role/x/") }},
		{"ValidationError", "MaxSessionDuration", func(in *sdk.CreateRoleInput) { in.MaxSessionDuration = new(int32(0)) }},
		{"MalformedPolicyDocument", "file://", func(in *sdk.CreateRoleInput) { in.AssumeRolePolicyDocument = new("trust.json") }},
		{"InvalidInput", "aws:", func(in *sdk.CreateRoleInput) { in.Tags = []types.Tag{{Key: new("aws:x"), Value: new("")}} }},
	} {
		in := &sdk.CreateRoleInput{RoleName: new("fresh"), AssumeRolePolicyDocument: new(document)}
		c.change(in)
		apitest.Call(client.CreateRole(ctx, in)).Fails(t, c.code, c.word)
	}
	apitest.Call(client.GetRole(ctx, &sdk.GetRoleInput{RoleName: new("fresh")})).Fails(t, "NoSuchEntity", "fresh")
	apitest.Call(client.ListRoles(ctx, &sdk.ListRolesInput{Marker: new("x")})).Fails(t, "ValidationError", "Marker")
	apitest.Call(client.ListUsers(ctx, nil)).Fails(t, "InvalidAction", "ListUsers")
}

func TestPoliciesBlockDeletion(t *testing.T) {
	client, ctx := newClient(t), t.Context()
	role, policy := createRole(t, client, "nodes", "/").RoleName, new("join")
	deleteRole := func() apitest.Outcome[*sdk.DeleteRoleOutput] {
		return apitest.Call(client.DeleteRole(ctx, &sdk.DeleteRoleInput{RoleName: role}))
	}

	apitest.Call(client.PutRolePolicy(ctx, &sdk.PutRolePolicyInput{RoleName: role, PolicyName: policy, PolicyDocument: new(document)})).OK(t)
	got := apitest.Call(client.GetRolePolicy(ctx, &sdk.GetRolePolicyInput{RoleName: role, PolicyName: policy})).OK(t)
	apitest.Equal(t, "document", apitest.Call(url.QueryUnescape(*got.PolicyDocument)).OK(t), document)
	apitest.Equal(t, "names", apitest.Call(client.ListRolePolicies(ctx, &sdk.ListRolePoliciesInput{RoleName: role})).OK(t).PolicyNames, []string{"join"})
	deleteRole().Fails(t, "DeleteConflict", "inline")
	apitest.Call(client.DeleteRolePolicy(ctx, &sdk.DeleteRolePolicyInput{RoleName: role, PolicyName: policy})).OK(t)
	apitest.Call(client.DeleteRolePolicy(ctx, &sdk.DeleteRolePolicyInput{RoleName: role, PolicyName: policy})).Fails(t, "NoSuchEntity", "join")

	for range 2 {
		apitest.Call(client.AttachRolePolicy(ctx, &sdk.AttachRolePolicyInput{RoleName: role, PolicyArn: new(managed)})).OK(t)
	}
	apitest.Call(client.AttachRolePolicy(ctx, &sdk.AttachRolePolicyInput{RoleName: role, PolicyArn: new("Example")})).Fails(t, "InvalidInput", "PolicyArn")
	attached := apitest.Call(client.ListAttachedRolePolicies(ctx, &sdk.ListAttachedRolePoliciesInput{RoleName: role, PathPrefix: new("/service-role/")})).OK(t)
	apitest.Equal(t, "attached", attached.AttachedPolicies, []types.AttachedPolicy{{PolicyArn: new(managed), PolicyName: new("Example")}})
	deleteRole().Fails(t, "DeleteConflict", "detach")
	apitest.Call(client.DetachRolePolicy(ctx, &sdk.DetachRolePolicyInput{RoleName: role, PolicyArn: new(managed)})).OK(t)

	deleteRole().OK(t)
	deleteRole().Fails(t, "NoSuchEntity")
}

func TestInstanceProfiles(t *testing.T) {
	client, ctx := newClient(t), t.Context()
	role, name := createRole(t, client, "AWSPCS-nodes", "/"), new("nodes")
	tags := []types.Tag{{Key: new("team"), Value: new("cfd")}}
	create := &sdk.CreateInstanceProfileInput{InstanceProfileName: name, Path: new("/aws-pcs/"), Tags: tags}
	arn := *apitest.Call(client.CreateInstanceProfile(ctx, create)).OK(t).InstanceProfile.Arn
	apitest.Equal(t, "ARN", arn, "arn:aws:iam::000000000000:instance-profile/aws-pcs/nodes")
	apitest.Call(client.CreateInstanceProfile(ctx, create)).Fails(t, "EntityAlreadyExists")
	apitest.Call(client.CreateInstanceProfile(ctx, &sdk.CreateInstanceProfileInput{InstanceProfileName: new("other")})).OK(t)

	add := &sdk.AddRoleToInstanceProfileInput{InstanceProfileName: name, RoleName: role.RoleName}
	apitest.Call(client.AddRoleToInstanceProfile(ctx, add)).OK(t)
	apitest.Call(client.AddRoleToInstanceProfile(ctx, add)).Fails(t, "LimitExceeded")
	got := *apitest.Call(client.GetInstanceProfile(ctx, &sdk.GetInstanceProfileInput{InstanceProfileName: name})).OK(t).InstanceProfile
	apitest.Equal(t, "roles", got.Roles, []types.Role{*role})
	apitest.Equal(t, "tags", got.Tags, tags)
	byRole := apitest.Call(client.ListInstanceProfilesForRole(ctx, &sdk.ListInstanceProfilesForRoleInput{RoleName: role.RoleName})).OK(t)
	apitest.Equal(t, "by role", byRole.InstanceProfiles, []types.InstanceProfile{got})
	byPath := apitest.Call(client.ListInstanceProfiles(ctx, &sdk.ListInstanceProfilesInput{PathPrefix: create.Path})).OK(t)
	apitest.Equal(t, "by path", byPath.InstanceProfiles, []types.InstanceProfile{got})

	more := []types.Tag{{Key: new("cost"), Value: new("1")}}
	apitest.Call(client.TagInstanceProfile(ctx, &sdk.TagInstanceProfileInput{InstanceProfileName: name, Tags: more})).OK(t)
	apitest.Call(client.UntagInstanceProfile(ctx, &sdk.UntagInstanceProfileInput{InstanceProfileName: name, TagKeys: []string{"team"}})).OK(t)
	apitest.Equal(t, "changed tags", apitest.Call(client.ListInstanceProfileTags(ctx, &sdk.ListInstanceProfileTagsInput{InstanceProfileName: name})).OK(t).Tags, more)

	remove := &sdk.RemoveRoleFromInstanceProfileInput{InstanceProfileName: name, RoleName: role.RoleName}
	deleteProfile := &sdk.DeleteInstanceProfileInput{InstanceProfileName: name}
	apitest.Call(client.DeleteRole(ctx, &sdk.DeleteRoleInput{RoleName: role.RoleName})).Fails(t, "DeleteConflict", "instance profile nodes")
	apitest.Call(client.DeleteInstanceProfile(ctx, deleteProfile)).Fails(t, "DeleteConflict", "AWSPCS-nodes")
	apitest.Call(client.RemoveRoleFromInstanceProfile(ctx, remove)).OK(t)
	apitest.Call(client.RemoveRoleFromInstanceProfile(ctx, remove)).Fails(t, "NoSuchEntity")
	apitest.Call(client.DeleteInstanceProfile(ctx, deleteProfile)).OK(t)
	apitest.Call(client.DeleteInstanceProfile(ctx, deleteProfile)).Fails(t, "NoSuchEntity")
}

func TestServiceLinkedRole(t *testing.T) {
	client, in := newClient(t), &sdk.CreateServiceLinkedRoleInput{AWSServiceName: new("spot.amazonaws.com")}
	role := apitest.Call(client.CreateServiceLinkedRole(t.Context(), in)).OK(t).Role
	apitest.Equal(t, "ARN", *role.Arn, "arn:aws:iam::000000000000:role/aws-service-role/spot.amazonaws.com/AWSServiceRoleForEC2Spot")
	apitest.Call(client.CreateServiceLinkedRole(t.Context(), in)).Fails(t, "InvalidInput", "has been taken")
	in.AWSServiceName = new(`spot"`)
	apitest.Call(client.CreateServiceLinkedRole(t.Context(), in)).Fails(t, "InvalidInput", "AWSServiceName")
}

func TestAPolicySavedWithAByteOrderMarkReadsLikeAnyOther(t *testing.T) {
	client, ctx := newClient(t), t.Context()
	role := createRole(t, client, "Nodes", "/").RoleName
	const reading = `{"Statement": {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}}`
	apitest.Call(client.PutRolePolicy(ctx, &sdk.PutRolePolicyInput{
		RoleName: role, PolicyName: new("read"), PolicyDocument: new("\ufeff" + reading),
	})).OK(t)
	stored := apitest.Call(client.GetRolePolicy(ctx, &sdk.GetRolePolicyInput{RoleName: role, PolicyName: new("read")})).OK(t)
	apitest.Equal(t, "the policy", apitest.Call(url.PathUnescape(*stored.PolicyDocument)).OK(t), reading)
}

func TestAPolicyThatIsNotJSONIsRefusedWithItsLine(t *testing.T) {
	client := newClient(t)
	_, err := client.CreatePolicy(t.Context(), &sdk.CreatePolicyInput{
		PolicyName: new("read"), PolicyDocument: new("{\n\"Statement\": [],\n}"),
	})
	if err == nil || !strings.Contains(err.Error(), "correct line 3: invalid character '}'") {
		t.Errorf("got %v", err)
	}
}

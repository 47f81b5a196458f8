package ssm_test

import (
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/ssm"
	ssmrecords "github.com/muster-hpc/muster/internal/aws/ssm"
)

func TestARoleReadsTheParametersThatItsPolicyNames(t *testing.T) {
	const denied, parameters = "AccessDeniedException", "arn:aws:ssm:us-east-1:000000000000:parameter"
	role, ctx := new(apitest.Role), t.Context()
	config := apitest.ServeTo(t, ssm.SigningName, ssm.New(ssmrecords.Parameters{DB: apitest.DB(t)}, apitest.Log(t)), role)
	operator, job := client{Client: sdk.NewFromConfig(config), t: t}, client{Client: sdk.NewFromConfig(apitest.WithKey(config, apitest.RoleKey, apitest.Secret)), t: t}
	operator.put("/lab/a", "1", "String").OK(t)
	operator.put("other", "2", "String").OK(t)
	role.Set(t, apitest.Allow("ssm:GetParameter ssm:GetParameters", parameters+"/lab/*"), apitest.Allow("ssm:GetParametersByPath", parameters+"/lab"))

	job.get("/lab/a:1").OK(t)
	job.get("/lab/none").Fails(t, "ParameterNotFound")
	for _, name := range []string{"other", "/other:1", parameters + "/other"} {
		job.get(name).Fails(t, denied, "ssm:GetParameter on resource: "+parameters+"/other ")
	}
	job.get("/none").Fails(t, denied)
	apitest.Call(job.GetParameters(ctx, &sdk.GetParametersInput{Names: []string{"/lab/a", "other"}})).Fails(t, denied, "ssm:GetParameters", "/other")
	apitest.Equal(t, "under /lab", job.under("/lab", true), []string{"/lab/a"})
	apitest.Call(job.GetParametersByPath(ctx, &sdk.GetParametersByPathInput{Path: new("/")})).Fails(t, denied, "ssm:GetParametersByPath")
	apitest.Call(job.GetParameterHistory(ctx, &sdk.GetParameterHistoryInput{Name: new("/lab/a")})).Fails(t, denied, "ssm:GetParameterHistory")
	apitest.Call(job.DescribeParameters(ctx, nil)).Fails(t, denied, "ssm:DescribeParameters")
}

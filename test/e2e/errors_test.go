package e2e

import (
	"cmp"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	_ "modernc.org/sqlite" // the "sqlite" driver

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

func pcsErr[Out any](_ Out, err error) error { return err }

// pcsError returns an error as the SDK's type for it, having checked the HTTP status and the message.
func pcsError[E smithy.APIError](t *testing.T, err error, status int, words ...string) E {
	t.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got %v, want %T", err, typed)
	}
	reply, _ := errors.AsType[*awshttp.ResponseError](err)
	equal(t, "the status of "+typed.ErrorCode(), reply.HTTPStatusCode(), status)
	contains(t, typed.ErrorMessage(), words...)
	return typed
}

// pcsState is all that the PCS API shows of the region that has a cluster made by Elastic.
func pcsState(t *testing.T, c *rig.Cluster) string {
	t.Helper()
	api, ctx := c.PCS(), t.Context()
	cluster, group, queue := (&pcsJourney{api: api}).get(t, c.Name, "compute", "batch")
	return asJSON(cluster, group, queue,
		apitest.Call(api.ListClusters(ctx, nil)).OK(t),
		apitest.Call(api.ListComputeNodeGroups(ctx, &pcs.ListComputeNodeGroupsInput{ClusterIdentifier: &c.Name})).OK(t),
		apitest.Call(api.ListQueues(ctx, &pcs.ListQueuesInput{ClusterIdentifier: &c.Name})).OK(t),
		apitest.Call(api.ListTagsForResource(ctx, &pcs.ListTagsForResourceInput{ResourceArn: cluster.Arn})).OK(t))
}

func TestEveryPCSErrorType(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "quotas: {clustersPerRegion: 1, nodeGroupsPerCluster: 1, queuesPerCluster: 1}").Elastic("errors", 0, 1)
	api, ctx := c.PCS(), t.Context()
	cluster := apitest.Call(api.GetCluster(ctx, &pcs.GetClusterInput{ClusterIdentifier: &c.Name})).OK(t).Cluster
	mostTags := map[string]string{}
	for i := range 200 {
		mostTags[fmt.Sprint(i)] = ""
	}
	apitest.Call(api.TagResource(ctx, &pcs.TagResourceInput{ResourceArn: cluster.Arn, Tags: mostTags})).OK(t)
	before := pcsState(t, c)

	checks := map[string]func(*testing.T){
		"ValidationException": func(t *testing.T) {
			in := rig.ClusterInput("x")
			in.Size = "HUGE"
			e := pcsError[*types.ValidationException](t, pcsErr(api.CreateCluster(ctx, in)), 400, "SMALL, MEDIUM, LARGE")
			equal(t, "members", asJSON(e.Reason, len(e.FieldList), e.FieldList[0].Name, e.FieldList[1].Name), asJSON("fieldValidationFailed", 2, "clusterName", "size"))
		},
		"ServiceQuotaExceededException": func(t *testing.T) {
			for words, err := range map[string]error{
				"quotas.clustersPerRegion":    pcsErr(api.CreateCluster(ctx, rig.ClusterInput("second"))),
				"quotas.nodeGroupsPerCluster": pcsErr(api.CreateComputeNodeGroup(ctx, c.GroupInput("second", 0, 1))),
				"quotas.queuesPerCluster":     pcsErr(api.CreateQueue(ctx, &pcs.CreateQueueInput{ClusterIdentifier: &c.Name, QueueName: new("second")})),
				"the limit is 200":            pcsErr(api.TagResource(ctx, &pcs.TagResourceInput{ResourceArn: cluster.Arn, Tags: map[string]string{"one": "more"}})),
				"a SMALL cluster holds 32": pcsErr(api.UpdateComputeNodeGroup(ctx, &pcs.UpdateComputeNodeGroupInput{
					ClusterIdentifier: &c.Name, ComputeNodeGroupIdentifier: new("compute"), ScalingConfiguration: rig.Scaling(0, 33),
				})),
			} {
				equal(t, "serviceCode", *pcsError[*types.ServiceQuotaExceededException](t, err, 402, words).ServiceCode, "pcs")
			}
		},
		"AccessDeniedException": func(t *testing.T) {
			_, err := api.RegisterComputeNodeGroupInstance(ctx, &pcs.RegisterComputeNodeGroupInstanceInput{ClusterIdentifier: &c.Name, BootstrapId: new("operator")})
			_ = pcsError[*types.AccessDeniedException](t, err, 403, "only an instance")
		},
		"ResourceNotFoundException": func(t *testing.T) {
			e := pcsError[*types.ResourceNotFoundException](t, pcsErr(api.GetQueue(ctx, &pcs.GetQueueInput{ClusterIdentifier: &c.Name, QueueIdentifier: new("Batch")})), 404)
			equal(t, "members", asJSON(e.ResourceType, e.ResourceId), asJSON("AWS::PCS::Queue", "Batch"))
		},
		"ConflictException": func(t *testing.T) {
			e := pcsError[*types.ConflictException](t, pcsErr(api.CreateCluster(ctx, rig.ClusterInput(c.Name))), 409, "exists already")
			equal(t, "members", asJSON(e.ResourceType, e.ResourceId), asJSON("AWS::PCS::Cluster", cluster.Id))
		},
		"ThrottlingException": func(t *testing.T) {
			slow := rig.Start(t, "requestsPerSecond: 5").PCS()
			var err error
			for deadline := time.Now().Add(rig.Patience); err == nil && time.Now().Before(deadline); {
				_, err = slow.ListClusters(ctx, nil)
			}
			equal(t, "retryAfterSeconds", *pcsError[*types.ThrottlingException](t, err, 429, "requestsPerSecond").RetryAfterSeconds, 1)
			rig.UntilEqual(t, "a later call's error", "<nil>", func() string { return fmt.Sprint(pcsErr(slow.ListClusters(ctx, nil))) })
		},
		"InternalServerException": func(t *testing.T) {
			m := rig.Start(t, "")
			db := apitest.Call(sql.Open("sqlite", "file:"+statedir.Dir(m.Home).StorePath()+"?_txlock=immediate&_pragma=busy_timeout(60000)")).OK(t)
			defer db.Close()
			writeLock := apitest.Call(db.BeginTx(ctx, nil)).OK(t)
			_, err := m.PCS().CreateCluster(ctx, rig.ClusterInput("blocked"))
			_, requestID, _ := strings.Cut(pcsError[*types.InternalServerException](t, err, 500, "changed nothing").ErrorMessage(), "under request ")
			contains(t, string(apitest.Call(os.ReadFile(statedir.Dir(m.Home).LogPath())).OK(t)), "request="+requestID+" ", "database is locked")
			equal(t, "clusters, read under the lock", len(apitest.Call(m.PCS().ListClusters(ctx, nil)).OK(t).Clusters), 0)
			m.Check(writeLock.Rollback())
			contains(t, m.Run("adopt", rig.Template), rig.Template) // the server writes again
		},
	}
	for id := range pcs.TypeRegistry.Entries {
		if _, name, _ := strings.Cut(id, "#"); checks[name] == nil {
			t.Errorf("the SDK has a %s, and this test has not", name)
		}
	}
	equal(t, "the SDK's error types", len(pcs.TypeRegistry.Entries), 7)
	for name, check := range checks {
		t.Run(name, func(t *testing.T) {
			check(t)
			equal(t, "the state", pcsState(t, c), before)
		})
	}
}

// miscall is a request that the SDK would not send. The SDK still reads the reply.
type miscall struct {
	operation, body string
	skew            time.Duration
	// tamper changes the request once it is signed.
	tamper func(*http.Request)
}

func (call miscall) send(t *testing.T, m *rig.Muster) error {
	transport := smithyhttp.ClientDoFunc(func(*http.Request) (*http.Response, error) {
		r := apitest.Call(http.NewRequestWithContext(t.Context(), http.MethodPost, m.AWSEnv["AWS_ENDPOINT_URL"]+"/", strings.NewReader(call.body))).OK(t)
		r.Header.Set("Content-Type", "application/x-amz-json-1.0")
		r.Header.Set("X-Amz-Target", "AWSParallelComputingService."+cmp.Or(call.operation, "UpdateComputeNodeGroup"))
		key, hash := apitest.Call(m.Config().Credentials.Retrieve(t.Context())).OK(t), sha256.Sum256([]byte(call.body))
		if err := v4.NewSigner().SignHTTP(t.Context(), key, r, hex.EncodeToString(hash[:]), "pcs", m.Config().Region, time.Now().Add(call.skew)); err != nil {
			return nil, err
		}
		if call.tamper != nil {
			call.tamper(r)
		}
		return awshttp.NewBuildableClient().Do(r)
	})
	return pcsErr(m.PCS().ListClusters(t.Context(), nil, func(o *pcs.Options) { o.HTTPClient = transport }))
}

// TestValuesThatOnlySlurmRejectsRollBack has the bad input that passes these checks.
func TestRefusedRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("refusals", 0, 1)
	api, ctx := c.PCS(), t.Context()
	before := pcsState(t, c)

	// Each request would change the group, but for its one flaw.
	const group = `"clusterIdentifier":"refusals","computeNodeGroupIdentifier":"compute"`
	const sound = `{` + group + `,"scalingConfiguration":{"minInstanceCount":0,"maxInstanceCount":2}}`
	raw := func(body string) func() error { return func() error { return miscall{body: body}.send(t, c.Muster) } }
	with := func(members string) func() error { return raw(strings.TrimSuffix(sound, "}") + "," + members + "}") }
	update := func(least int32, setting string, options ...func(*pcs.Options)) error {
		return pcsErr(c.PCS().UpdateComputeNodeGroup(ctx, &pcs.UpdateComputeNodeGroupInput{
			ClusterIdentifier: &c.Name, ComputeNodeGroupIdentifier: new("compute"), ScalingConfiguration: rig.Scaling(least, 2),
			SlurmConfiguration: &types.UpdateComputeNodeGroupSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings(setting)},
		}, options...))
	}
	unknownType := c.GroupInput("other", 0, 1)
	unknownType.InstanceConfigs[0].InstanceType = new("c7a.larg")
	const setting = "slurmConfiguration.slurmCustomSettings[0]."

	for name, bad := range map[string]struct {
		send func() error
		// blames is the field that is named or, where there can be none, the reason.
		blames, words string
	}{
		"malformed JSON":            {raw(sound[:len(sound)-1]), "cannotParse", "unexpected EOF"},
		"repeated member":           {with(group), "cannotParse", `"clusterIdentifier" is given twice`},
		"deep nesting":              {with(`"subnetIds":` + strings.Repeat("[", 100000)), "cannotParse", "the limit of 32"},
		"large body":                {raw(sound + strings.Repeat(" ", wire.MaxBodyBytes+1-len(sound))), "other", "the limit of 1048576 bytes"},
		"wrong type":                {raw(strings.Replace(sound, ":2", `:"2"`, 1)), "scalingConfiguration.maxInstanceCount", "must be a number, not a string"},
		"missing member":            {with(`"customLaunchTemplate":{"id":"` + rig.Template + `"}`), "customLaunchTemplate.version", "is required"},
		"unknown member":            {with(`"subnetIDs":[]`), "subnetIDs", "did you mean subnetIds?"},
		"empty token":               {with(`"clientToken":""`), "clientToken", "is empty"},
		"minimum above the maximum": {func() error { return update(3, "Weight=1") }, "scalingConfiguration.minInstanceCount", "above the maxInstanceCount of 2"},
		"setting not allowed":       {func() error { return update(0, "NodeAddr=elsewhere") }, setting + "parameterName", `"NodeAddr" is not`},
		"value with a line break":   {func() error { return update(0, "Features=a\nSlurmUser=b") }, setting + "parameterValue", `'\n'`},
		"value with a space":        {func() error { return update(0, "Features=a NodeAddr=b") }, setting + "parameterValue", `' '`},
		"unknown instance type": {
			func() error { return pcsErr(api.CreateComputeNodeGroup(ctx, unknownType)) },
			"instanceConfigs[0].instanceType", `"c7a.larg" is not a known instance type (did you mean c7a.large`,
		},
		"unsupported operation": {func() error { return miscall{operation: "PauseCluster", body: sound}.send(t, c.Muster) }, "unknownOperation", "PauseCluster"},
	} {
		t.Run(name, func(t *testing.T) {
			e := pcsError[*types.ValidationException](t, bad.send(), 400, bad.words)
			if e.Reason == types.ValidationExceptionReasonFieldValidationFailed {
				equal(t, "the field", asJSON(len(e.FieldList), e.FieldList[0].Name), asJSON(1, bad.blames))
			} else {
				equal(t, "the reason", string(e.Reason), bad.blames)
			}
			equal(t, "the state", pcsState(t, c), before)
		})
	}

	t.Run("signatures", func(t *testing.T) {
		tampered := func(tamper func(*http.Request)) error { return miscall{body: sound, tamper: tamper}.send(t, c.Muster) }
		for _, bad := range []struct {
			err         error
			code, words string
		}{
			{update(0, "Weight=1", func(o *pcs.Options) { o.Credentials = nil }), "MissingAuthenticationTokenException", "muster env"},
			{update(0, "Weight=1", pcsKey("AKIAELSEWHERE", "secret")), "UnrecognizedClientException", "AKIAELSEWHERE"},
			{update(0, "Weight=1", pcsKey(c.AWSEnv["AWS_ACCESS_KEY_ID"], "wrong")), "InvalidSignatureException", "does not match"},
			{miscall{body: sound, skew: -20 * time.Minute}.send(t, c.Muster), "InvalidSignatureException", "Signature expired"},
			{miscall{body: sound, skew: 20 * time.Minute}.send(t, c.Muster), "InvalidSignatureException", "not yet current"},
			{tampered(func(r *http.Request) {
				r.Body = io.NopCloser(strings.NewReader(strings.Replace(sound, ":2", ":9", 1)))
			}),
				"InvalidSignatureException", "does not match"},
			{tampered(func(r *http.Request) {
				r.Header.Set("X-Amz-Target", "AWSParallelComputingService.DeleteComputeNodeGroup")
			}),
				"InvalidSignatureException", "does not match"},
			{tampered(func(r *http.Request) { r.Header.Set("Authorization", "Bearer token") }), "IncompleteSignatureException", "AWS4-HMAC-SHA256"},
		} {
			equal(t, "the code", pcsError[smithy.APIError](t, bad.err, 403, bad.words).ErrorCode(), bad.code)
		}
		equal(t, "the state", pcsState(t, c), before)
	})

	t.Run("unsupported elsewhere", func(t *testing.T) {
		config := c.Config()
		apitest.Call(ec2.NewFromConfig(config).DescribeHosts(ctx, nil)).Fails(t, "InvalidAction", "DescribeHosts")
		apitest.Call(iam.NewFromConfig(config).ListSAMLProviders(ctx, nil)).Fails(t, "InvalidAction", "ListSAMLProviders")
		apitest.Call(sts.NewFromConfig(config).DecodeAuthorizationMessage(ctx, &sts.DecodeAuthorizationMessageInput{EncodedMessage: new("m")})).
			Fails(t, "InvalidAction", "DecodeAuthorizationMessage")
		apitest.Call(secretsmanager.NewFromConfig(config).StopReplicationToReplica(ctx, &secretsmanager.StopReplicationToReplicaInput{SecretId: new("s")})).
			Fails(t, "UnknownOperationException", "StopReplicationToReplica")
		fails(t, c.TryProgram("", "aws", "dynamodb", "list-tables"), "(UnknownOperationException)", `does not support the service "dynamodb"`)
		fails(t, c.TryProgram("", "aws", "redshift", "describe-clusters"), "(UnknownOperation)", `does not support the service "redshift"`)
	})

	// The same request is served without a flaw: at the largest size, and from a clock that is a little slow.
	c.Check(miscall{body: sound + strings.Repeat(" ", wire.MaxBodyBytes-len(sound)), skew: -time.Minute}.send(t, c.Muster))
	c.Await("compute", "ACTIVE")
	if pcsState(t, c) == before {
		t.Fatal("the check that nothing changed cannot see a change")
	}
}

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudcontrol"
	cctypes "github.com/aws/aws-sdk-go-v2/service/cloudcontrol/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/muster-hpc/muster/internal/aws/account"
	ec2records "github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/test/rig"
)

// Terraform's awscc provider and Pulumi's aws-native have no package to test
// with. These tests make the calls that their source makes.

// controlClient drives Cloud Control as those providers do.
type controlClient struct {
	*rig.Muster
	t *testing.T
}

// controlled is a resource as a provider holds it.
type controlled struct {
	typeName, id string
	// desired is the configuration, and state the last read.
	desired string
	state   map[string]any
}

func (c controlClient) api() *cloudcontrol.Client { return cloudcontrol.NewFromConfig(c.Config()) }

// checkCredentials is what both providers do first.
func (c controlClient) checkCredentials() {
	c.t.Helper()
	identity, err := sts.NewFromConfig(c.Config()).GetCallerIdentity(c.t.Context(), nil)
	c.Check(err)
	contains(c.t, *identity.Arn, "arn:aws:", *identity.Account)
}

// await looks again for as long as a reply says when to, as Pulumi does.
func (c controlClient) await(event *cctypes.ProgressEvent) *cctypes.ProgressEvent {
	c.t.Helper()
	rig.Until(c.t, "the request to end", func() string {
		if event.RetryAfter == nil {
			return ""
		}
		out, err := c.api().GetResourceRequestStatus(c.t.Context(), &cloudcontrol.GetResourceRequestStatusInput{RequestToken: event.RequestToken})
		c.Check(err)
		event = out.ProgressEvent
		return string(event.OperationStatus)
	})
	return event
}

// succeeds uses the SDK's waiter, as awscc does.
func (c controlClient) succeeds(event *cctypes.ProgressEvent) *cctypes.ProgressEvent {
	c.t.Helper()
	out, err := cloudcontrol.NewResourceRequestSuccessWaiter(c.api()).WaitForOutput(c.t.Context(),
		&cloudcontrol.GetResourceRequestStatusInput{RequestToken: event.RequestToken}, rig.Patience,
		func(o *cloudcontrol.ResourceRequestSuccessWaiterOptions) {
			o.MinDelay, o.MaxDelay = time.Millisecond, time.Second
		})
	if err != nil {
		c.t.Fatalf("%v: %s", err, aws.ToString(c.await(event).StatusMessage))
	}
	return out.ProgressEvent
}

func (c controlClient) beginCreate(typeName, desired string) *cctypes.ProgressEvent {
	c.t.Helper()
	out, err := c.api().CreateResource(c.t.Context(), &cloudcontrol.CreateResourceInput{TypeName: &typeName, DesiredState: &desired})
	c.Check(err)
	return out.ProgressEvent
}

func (c controlClient) create(typeName, desired string) *controlled {
	c.t.Helper()
	r := &controlled{typeName: typeName, desired: desired, id: *c.succeeds(c.beginCreate(typeName, desired)).Identifier}
	r.state = c.read(r)
	return r
}

func (c controlClient) beginUpdate(r *controlled, patch string) *cctypes.ProgressEvent {
	c.t.Helper()
	out, err := c.api().UpdateResource(c.t.Context(), &cloudcontrol.UpdateResourceInput{TypeName: &r.typeName, Identifier: &r.id, PatchDocument: &patch})
	c.Check(err)
	return out.ProgressEvent
}

func (c controlClient) beginDelete(r *controlled) *cctypes.ProgressEvent {
	c.t.Helper()
	out, err := c.api().DeleteResource(c.t.Context(), &cloudcontrol.DeleteResourceInput{TypeName: &r.typeName, Identifier: &r.id})
	c.Check(err)
	return out.ProgressEvent
}

// read returns nil for a resource that is gone.
func (c controlClient) read(r *controlled) (state map[string]any) {
	c.t.Helper()
	out, err := c.api().GetResource(c.t.Context(), &cloudcontrol.GetResourceInput{TypeName: &r.typeName, Identifier: &r.id})
	if _, gone := errors.AsType[*cctypes.ResourceNotFoundException](err); gone {
		return nil
	}
	c.Check(err)
	c.Check(json.Unmarshal([]byte(*out.ResourceDescription.Properties), &state))
	return state
}

func (c controlClient) list(typeName string, model *string) string {
	c.t.Helper()
	out, err := c.api().ListResources(c.t.Context(), &cloudcontrol.ListResourcesInput{TypeName: &typeName, ResourceModel: model})
	c.Check(err)
	var ids []string
	for _, found := range out.ResourceDescriptions {
		ids = append(ids, *found.Identifier)
	}
	return strings.Join(ids, " ")
}

// plan refreshes resources, and returns the configured values that differ from them.
func (c controlClient) plan(resources ...*controlled) string {
	c.t.Helper()
	var differences []string
	var compare func(path string, desired, actual any)
	compare = func(path string, desired, actual any) {
		members, isObject := desired.(map[string]any)
		if found, ok := actual.(map[string]any); isObject && ok {
			for name := range members {
				compare(path+"/"+name, members[name], found[name])
			}
		} else if !reflect.DeepEqual(desired, actual) {
			differences = append(differences, fmt.Sprintf("%s is %v, not %v", path, actual, desired))
		}
	}
	for _, r := range resources {
		var desired any
		c.Check(json.Unmarshal([]byte(r.desired), &desired))
		compare("", desired, c.read(r))
	}
	return strings.Join(differences, "; ")
}

func controlledCluster(more string) string {
	return fmt.Sprintf(`{"Size": "SMALL", "Scheduler": {"Type": "SLURM", "Version": "24.11"}, "Networking": {"SubnetIds": [%q]}%s}`, rig.Subnet, more)
}

func TestCloudControlRunsAClusterAsAwsccWould(t *testing.T) {
	t.Parallel()
	c := controlClient{rig.Start(t, ""), t}
	c.checkCredentials()
	c.Run("adopt", rig.Profile)
	_, err := ec2.NewFromConfig(c.Config()).CreateKeyPair(t.Context(), &ec2.CreateKeyPairInput{KeyName: new("mine"), KeyType: "ed25519"})
	c.Check(err)

	cluster := c.create("AWS::PCS::Cluster", controlledCluster(`, "Name": "lab", "Tags": {"team": "hpc"}`))
	group := c.create("AWS::PCS::ComputeNodeGroup", fmt.Sprintf(`{"Name": "compute", "ClusterId": "lab", "LaunchTemplateMode": "MANAGED",
		"AmiId": %q, "SshKeyName": "mine", "SecurityGroupIds": [%q], "SubnetIds": [%q, %q], "IamInstanceProfileArn": %q,
		"InstanceConfigs": [{"InstanceType": "c7a.large"}], "ScalingConfiguration": {"MinInstanceCount": 0, "MaxInstanceCount": 1}}`,
		image.DefaultID, ec2records.DefaultSecurityGroupID(account.DefaultRegion), ec2records.DefaultSubnets(account.DefaultRegion)[1].ID, rig.Subnet, rig.Profile))
	queue := c.create("AWS::PCS::Queue", fmt.Sprintf(`{"Name": "batch", "ClusterId": %q, "ComputeNodeGroupConfigurations": [{"ComputeNodeGroupId": %q}],
		"SlurmConfiguration": {"SlurmCustomSettings": [{"ParameterName": "MaxTime", "ParameterValue": "60"}, {"ParameterName": "Default", "ParameterValue": "YES"}]}}`,
		cluster.state["Id"], group.state["Id"]))
	lab := &rig.Cluster{Muster: c.Muster, Name: "lab"}
	equal(t, "the job's node", lab.Sh("srun hostname"), "compute-1")
	contains(t, lab.RootSh("compute-1", "ssh-keygen -lf /etc/ssh/muster/launch/ec2-user"), "ED25519")
	equal(t, "the second plan", c.plan(cluster, group, queue), "")
	for _, r := range []*controlled{cluster, group, queue} {
		equal(t, "a refresh", fmt.Sprint(c.read(r)), fmt.Sprint(r.state))
	}
	contains(t, fmt.Sprint(cluster.state["Endpoints"], cluster.state["SlurmConfiguration"]), "SLURMCTLD", "SecretArn:arn:aws:secretsmanager")
	equal(t, "the plural data source", c.list(cluster.typeName, nil), cluster.id)

	// Terraform updates what is independent all at once, which the PCS API would refuse.
	for _, event := range []*cctypes.ProgressEvent{
		c.beginUpdate(cluster, `[{"op": "replace", "path": "/SlurmConfiguration/ScaleDownIdleTimeInSeconds", "value": 90}, {"op": "remove", "path": "/Tags/team"}]`),
		c.beginUpdate(group, `[{"op": "replace", "path": "/ScalingConfiguration/MaxInstanceCount", "value": 2}]`),
		c.beginUpdate(queue, `[{"op": "remove", "path": "/SlurmConfiguration/SlurmCustomSettings/0"}]`),
	} {
		c.succeeds(event)
	}
	equal(t, "what Slurm has", lab.Sh(`sinfo -h -o '%P %l %N'; scontrol show config | awk '$1 == "SuspendTime" {print $3}'`), "batch* infinite compute-[1-2]\n90")
	equal(t, "the instances that there ever were", len(lab.Nodes("--all")), 1)

	// The PCS API is another door to the same resources.
	lab.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{ScalingConfiguration: rig.Scaling(0, 3)})
	equal(t, "the plan after a change from outside", c.plan(group), "/ScalingConfiguration/MaxInstanceCount is 3, not 1")
	lab.CreateQueue("theirs", nil)
	theirs := &controlled{typeName: queue.typeName, id: cluster.id + "/queue/" + lab.Resource("theirs").ID, desired: fmt.Sprintf(`{"Name": "theirs", "ClusterId": %q}`, cluster.state["Id"])}
	equal(t, "the plan after an import", c.plan(theirs), "")
	contains(t, c.list(queue.typeName, new(`{"ClusterId": "lab"}`)), queue.id, theirs.id)

	refused := c.await(c.beginDelete(group))
	contains(t, fmt.Sprint(refused.ErrorCode, aws.ToString(refused.StatusMessage)), "ResourceConflict", "the queue batch")
	for _, r := range []*controlled{theirs, queue, group, cluster} {
		c.succeeds(c.beginDelete(r))
		equal(t, "a deleted resource's properties", len(c.read(r)), 0)
	}
	equal(t, "a second delete", c.await(c.beginDelete(cluster)).ErrorCode, cctypes.HandlerErrorCodeNotFound)
}

func TestCloudControlAsPulumiWouldThroughCrashes(t *testing.T) {
	t.Parallel()
	c := controlClient{rig.Start(t, ""), t}
	c.checkCredentials()
	crash := func(event *cctypes.ProgressEvent) *cctypes.ProgressEvent {
		t.Helper()
		c.Kill()
		c.Up()
		event = c.await(event)
		equal(t, "the request's outcome: "+aws.ToString(event.StatusMessage), event.OperationStatus, cctypes.OperationStatusSuccess)
		return event
	}
	cluster := &controlled{typeName: "AWS::PCS::Cluster", desired: controlledCluster("")}
	cluster.id = *crash(c.beginCreate(cluster.typeName, cluster.desired)).Identifier
	equal(t, "the clusters", c.list(cluster.typeName, nil), cluster.id)
	equal(t, "a look-up by ARN", c.AWS("cloudcontrol", "get-resource", "--type-name", cluster.typeName, "--identifier", cluster.id,
		"--query", "ResourceDescription.Identifier"), cluster.id)

	// Pulumi names a resource by its name in the program and seven hexadecimal digits.
	named := func(name, more string) string {
		return fmt.Sprintf(`{"Name": "%s-3f9a1c0", "ClusterId": %q%s}`, name, cluster.id, more)
	}
	queue := c.create("AWS::PCS::Queue", named("batchQueue", `, "SlurmConfiguration": {"SlurmCustomSettings": []}`))
	equal(t, "the second preview", c.plan(cluster, queue), "")
	crash(c.beginUpdate(queue, `[{"op": "add", "path": "/SlurmConfiguration/SlurmCustomSettings/0", "value": {"ParameterName": "MaxTime", "ParameterValue": "60"}}]`))
	equal(t, "the settings", fmt.Sprint(c.read(queue)["SlurmConfiguration"]), "map[SlurmCustomSettings:[map[ParameterName:MaxTime ParameterValue:60]]]")
	_, err := c.api().CreateResource(t.Context(), &cloudcontrol.CreateResourceInput{TypeName: &queue.typeName, DesiredState: new(named("theQueueForLongJobs", ""))})
	contains(t, fmt.Sprint(err), "ValidationException", "Name: must have from 3 to 25 characters")

	// Both providers keep a resource that failed, in order to delete it.
	begun := c.beginCreate(queue.typeName, named("broken", `, "SlurmConfiguration": {"SlurmCustomSettings": [{"ParameterName": "MaxTime", "ParameterValue": "tomorrow"}]}`))
	failure := c.await(begun)
	contains(t, fmt.Sprint(failure.OperationStatus, " ", failure.ErrorCode, " ", *failure.StatusMessage), "FAILED NotStabilized", "tomorrow")
	broken := &controlled{typeName: queue.typeName, id: *failure.Identifier}
	equal(t, "the failed queue's status", c.read(broken)["Status"], "CREATE_FAILED")

	// They never read a write-only property, and add it again in every patch.
	secret := c.create("AWS::SecretsManager::Secret", `{"Name": "token-3f9a1c0", "SecretString": "one"}`)
	equal(t, "the write-only property", secret.state["SecretString"], nil)
	c.succeeds(c.beginUpdate(secret, `[{"op": "add", "path": "/Description", "value": "a token"}, {"op": "add", "path": "/SecretString", "value": "two"}]`))
	value, err := secretsmanager.NewFromConfig(c.Config()).GetSecretValue(t.Context(), &secretsmanager.GetSecretValueInput{SecretId: &secret.id})
	c.Check(err)
	equal(t, "the secret", *value.SecretString, "two")

	c.succeeds(c.beginDelete(broken))
	c.succeeds(c.beginDelete(queue))
	crash(c.beginDelete(cluster))
	equal(t, "the clusters", c.list(cluster.typeName, nil), "")
}

package rig

import (
	"encoding/base64"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/muster-hpc/muster/internal/lib/ids"
)

// Bucket is where Upload puts scripts. It keeps versions.
const Bucket = "scripts"

// Upload stores a script and returns its version.
func (m *Muster) Upload(key, text string) string {
	m.t.Helper()
	client := s3.NewFromConfig(m.Config(), func(o *s3.Options) { o.UsePathStyle = true })
	if _, err := client.CreateBucket(m.t.Context(), &s3.CreateBucketInput{Bucket: new(Bucket)}); err != nil && !strings.Contains(err.Error(), "BucketAlreadyOwnedByYou") {
		m.Check(err)
	}
	_, err := client.PutBucketVersioning(m.t.Context(), &s3.PutBucketVersioningInput{
		Bucket: new(Bucket), VersioningConfiguration: &s3types.VersioningConfiguration{Status: s3types.BucketVersioningStatusEnabled},
	})
	m.Check(err)
	out, err := client.PutObject(m.t.Context(), &s3.PutObjectInput{Bucket: new(Bucket), Key: &key, Body: strings.NewReader(text)})
	m.Check(err)
	return *out.VersionId
}

// Action is a lifecycle script.
type Action = types.NodeLifecycleScript

// ActionAt is a lifecycle script at any location.
func ActionAt(name, location string, onError types.OnError) Action {
	return Action{Name: &name, ScriptSource: &types.ScriptSource{ScriptLocation: &location}, OnError: onError}
}

// Script uploads a bash script under its name, and returns it as a lifecycle script.
func (m *Muster) Script(name, body string, onError types.OnError) Action {
	m.t.Helper()
	m.Upload(name, "#!/bin/bash\n"+body+"\n")
	return ActionAt(name, "s3://"+Bucket+"/"+name, onError)
}

// Stages is an edit that gives a group its lifecycle scripts.
func Stages(bootstrapped, ready []Action) func(*pcs.CreateComputeNodeGroupInput) {
	return func(in *pcs.CreateComputeNodeGroupInput) {
		in.NodeLifecycleActions = &types.NodeLifecycleActionsRequest{Stages: &types.NodeLifecycleStages{NodeBootstrapped: bootstrapped, NodeReady: ready}}
	}
}

// Tagged is an edit that gives a group a tag.
func Tagged(key, value string) func(*pcs.CreateComputeNodeGroupInput) {
	return func(in *pcs.CreateComputeNodeGroupInput) {
		if in.Tags == nil {
			in.Tags = map[string]string{}
		}
		in.Tags[key] = value
	}
}

// UserData makes a launch template, and returns an edit that gives it to a group.
func (m *Muster) UserData(text string) func(*pcs.CreateComputeNodeGroupInput) {
	m.t.Helper()
	out, err := ec2.NewFromConfig(m.Config()).CreateLaunchTemplate(m.t.Context(), &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new(ids.Lower(12)),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{UserData: new(base64.StdEncoding.EncodeToString([]byte(text)))},
	})
	m.Check(err)
	return func(in *pcs.CreateComputeNodeGroupInput) {
		in.CustomLaunchTemplate.Id = out.LaunchTemplate.LaunchTemplateId
	}
}

// In returns the same cluster for a subtest.
func (c *Cluster) In(t T) *Cluster {
	m := *c.Muster
	m.t = t
	return &Cluster{&m, c.Name}
}

// UntilLogged waits for `muster logs` to show some text, and returns all that it shows.
func (c *Cluster) UntilLogged(node, text string) (logs string) {
	c.t.Helper()
	Until(c.t, node+"'s logs to show "+text, func() string {
		result := c.Try("", "logs", c.Name, node)
		if logs = result.Stdout; strings.Contains(logs, text) {
			return ""
		}
		return "\n" + logs + result.Stderr
	})
	return logs
}

package pcs

import (
	"cmp"
	"context"
	"math"
	"reflect"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// The values of LaunchTemplateMode. The first is the default.
const (
	modeCustom  = "CUSTOM"
	modeManaged = "MANAGED"
)

func groupSchema() schema.Schema {
	count := schema.Integer().Range(0, math.MaxInt32).Required()
	s := schemaOf(cluster.KindGroup, "Compute nodes of one kind, and how many of them a cluster may have.", schema.Properties{
		"InstanceConfigs":       schema.List(schema.Object(schema.Properties{"InstanceType": schema.String()})).Required().CreateOnly(),
		"ScalingConfiguration":  schema.Object(schema.Properties{"MinInstanceCount": count, "MaxInstanceCount": count}).Required(),
		"SubnetIds":             schema.Strings().Required(),
		"IamInstanceProfileArn": schema.String().Required(),
		"LaunchTemplateMode":    schema.Enum(modeCustom, modeManaged),
		"CustomLaunchTemplate":  schema.Object(schema.Properties{"TemplateId": schema.String(), "Version": schema.String()}),
		"AmiId":                 schema.String(),
		"SshKeyName":            schema.String(),
		"SecurityGroupIds":      schema.Strings(),
		"PurchaseOption":        schema.Enum(cluster.PurchaseOptions()...),
		"SpotOptions": schema.Object(schema.Properties{
			"AllocationStrategy": schema.Enum(cluster.SpotStrategies()...),
		}),
		"SlurmConfiguration": schema.Object(schema.Properties{
			"ScaleDownIdleTimeInSeconds": idleSecondsShape(),
			"SlurmCustomSettings":        settingsShape(),
			"GresCustomSettings":         schema.List(schema.Map(schema.String())),
		}),
		"NodeLifecycleActions": lifecycleShape(),
	})
	s.Rules = launchRules
	return s
}

// launchRules checks that a group has what its LaunchTemplateMode needs.
func launchRules(p map[string]any) (problems []schema.Problem) {
	when := func(broken bool, message string, path ...string) {
		if broken {
			problems = append(problems, schema.Problem{Path: path, Message: message})
		}
	}
	template, hasTemplate := p["CustomLaunchTemplate"].(map[string]any)
	switch p["LaunchTemplateMode"] {
	case modeManaged:
		groups, isList := p["SecurityGroupIds"].([]any)
		when(hasTemplate, "cannot go with LaunchTemplateMode MANAGED; remove one of them", "CustomLaunchTemplate")
		when(p["AmiId"] == nil || p["AmiId"] == "", "MANAGED needs AmiId", "LaunchTemplateMode")
		when(p["SecurityGroupIds"] == nil || isList && len(groups) == 0, "MANAGED needs SecurityGroupIds", "LaunchTemplateMode")
	case modeCustom, nil:
		when(p["CustomLaunchTemplate"] == nil, "CustomLaunchTemplate is missing; give one, or set LaunchTemplateMode to MANAGED")
		when(hasTemplate && template["TemplateId"] == nil, "the required property TemplateId is missing", "CustomLaunchTemplate")
	}
	return problems
}

type groupModel struct {
	common
	Instances        []instanceConfig `json:"InstanceConfigs"`
	Scaling          scaling          `json:"ScalingConfiguration"`
	SubnetIDs        []string         `json:"SubnetIds"`
	ProfileARN       string           `json:"IamInstanceProfileArn"`
	Mode             string           `json:"LaunchTemplateMode,omitempty"`
	Template         launchTemplate   `json:"CustomLaunchTemplate,omitzero"`
	AMI              string           `json:"AmiId,omitempty"`
	KeyName          string           `json:"SshKeyName,omitempty"`
	SecurityGroupIDs []string         `json:"SecurityGroupIds,omitempty"`
	PurchaseOption   string           `json:"PurchaseOption"`
	Spot             struct {
		Strategy string `json:"AllocationStrategy"`
	} `json:"SpotOptions,omitzero"`
	Slurm     groupSlurm `json:"SlurmConfiguration,omitzero"`
	Lifecycle *lifecycle `json:"NodeLifecycleActions,omitempty"`
}

type instanceConfig struct {
	Type string `json:"InstanceType"`
}

type scaling struct {
	Min int `json:"MinInstanceCount"`
	Max int `json:"MaxInstanceCount"`
}

type launchTemplate struct {
	ID      string `json:"TemplateId"`
	Version string `json:"Version"`
}

type groupSlurm struct {
	IdleSeconds int                `json:"ScaleDownIdleTimeInSeconds,omitempty"`
	Settings    []setting          `json:"SlurmCustomSettings,omitempty"`
	Gres        []slurm.GresRecord `json:"GresCustomSettings,omitempty"`
}

// change sets everything, so that a property left out goes back to its default.
func (m groupModel) change() cluster.GroupChange {
	change := cluster.GroupChange{
		Scaling: new(cluster.Scaling(m.Scaling)), SubnetIDs: &m.SubnetIDs, ProfileARN: &m.ProfileARN,
		IdleSeconds: new(cmp.Or(m.Slurm.IdleSeconds, -1)), Settings: settingsIn(m.Slurm.Settings), Gres: new(each(m.Slurm.Gres, same)),
		PurchaseOption: new(cmp.Or(m.PurchaseOption, cluster.OnDemand)), SpotStrategy: &m.Spot.Strategy,
		AMI: &m.AMI, KeyName: &m.KeyName, SecurityGroupIDs: new(each(m.SecurityGroupIDs, same)),
		Lifecycle: lifecycleIn(m.Lifecycle), NoLifecycle: m.Lifecycle == nil, NoTemplate: m.Mode == modeManaged,
	}
	if !change.NoTemplate {
		change.Template = &cluster.TemplateRef{ID: m.Template.ID, Version: cmp.Or(m.Template.Version, "$Default")}
	}
	return change
}

type groupOperations struct{ clusters *cluster.Service }

func (o groupOperations) create(ctx context.Context, call cluster.Call, m groupModel) (*cluster.Resource, error) {
	identifier, err := clusterIdentifier(call.Region, m.ClusterID)
	if err != nil {
		return nil, err
	}
	g, err := o.clusters.CreateGroup(ctx, call, cluster.NewGroup{
		Cluster: identifier, Name: m.Name, Tags: m.firstTags(), GroupChange: m.change(),
		InstanceTypes: each(m.Instances, func(c instanceConfig) string { return c.Type }),
	})
	if err != nil {
		return nil, err
	}
	return &g.Resource, nil
}

func (o groupOperations) update(ctx context.Context, now live, wanted groupModel) error {
	model, _ := o.model(now, wanted)
	change, current := wanted.change(), model.change()
	if reflect.DeepEqual(change, current) && now.Status == cluster.Active {
		return nil
	}
	// What is not named is not looked up again, so a change of counts neither
	// fails for a deleted template nor replaces nodes for a new $Latest.
	dropIfSame(&change.Template, current.Template)
	dropIfSame(&change.AMI, current.AMI)
	dropIfSame(&change.KeyName, current.KeyName)
	dropIfSame(&change.SecurityGroupIDs, current.SecurityGroupIDs)
	dropIfSame(&change.ProfileARN, current.ProfileARN)
	dropIfSame(&change.SubnetIDs, current.SubnetIDs)
	change.NoTemplate = change.NoTemplate && !current.NoTemplate
	_, err := o.clusters.UpdateGroup(ctx, now.call(), now.child(), change)
	return err
}

func (o groupOperations) delete(ctx context.Context, now live) error {
	return o.clusters.DeleteGroup(ctx, now.call(), now.child())
}

func (groupOperations) model(now live, written groupModel) (groupModel, []string) {
	g := now.family.Group(now.ID)
	spec, launch := g.Spec, g.Spec.Launch
	m := groupModel{
		common:    commonOf(now, g.ErrorInfo(), written.common),
		Instances: each(g.InstanceTypes, func(name string) instanceConfig { return instanceConfig{name} }),
		Scaling:   scaling(spec.Scaling), SubnetIDs: spec.SubnetIDs, ProfileARN: launch.ProfileARN, PurchaseOption: spec.PurchaseOption,
		Template: launchTemplate(launch.Template), AMI: launch.AMI, KeyName: launch.KeyName, SecurityGroupIDs: launch.SecurityGroupIDs,
		Slurm: groupSlurm{spec.IdleSeconds, settingsOut(spec.Settings), spec.Gres}, Lifecycle: lifecycleOut(launch.Lifecycle),
	}
	m.Spot.Strategy = spec.SpotStrategy
	// Clients older than the property do not know it, so its default is not volunteered.
	if launch.Template.ID == "" {
		m.Mode = modeManaged
	} else if written.Mode != "" {
		m.Mode = modeCustom
	}
	return m, nil
}

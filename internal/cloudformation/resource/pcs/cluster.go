package pcs

import (
	"cmp"
	"context"
	"reflect"
	"strconv"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

func clusterSchema() schema.Schema {
	mode := enum(cluster.ModeStandard, cluster.ModeNone).Required()
	secret := schema.Object(schema.Properties{"SecretArn": schema.String().Required(), "SecretVersion": schema.String().Required()})
	return schemaOf(cluster.KindCluster, "A Slurm cluster: its controller and settings.", schema.Properties{
		"Networking": schema.Object(schema.Properties{
			"SubnetIds":        schema.Strings(),
			"SecurityGroupIds": schema.Strings(),
			"NetworkType":      schema.Enum(cluster.NetworkTypes()...),
		}).Required().CreateOnly(),
		"Scheduler": schema.Object(schema.Properties{
			"Type":    schema.Enum("SLURM").Required(),
			"Version": schema.Enum(cluster.Versions()...).Required(),
		}).Required(),
		"Size": enum(cluster.Sizes()...).Required().CreateOnly(),
		"SlurmConfiguration": schema.Object(schema.Properties{
			"ScaleDownIdleTimeInSeconds": idleSecondsShape(),
			"SlurmCustomSettings":        settingsShape(),
			"CgroupCustomSettings":       settingsShape(),
			"SlurmdbdCustomSettings":     settingsShape(),
			"Accounting":                 schema.Object(schema.Properties{"Mode": mode, "DefaultPurgeTimeInDays": schema.Integer().Range(-1, cluster.MaxPurgeDays)}),
			"SlurmRest":                  schema.Object(schema.Properties{"Mode": mode}),
			"AuthKey":                    secret,
			"JwtAuth":                    schema.Object(schema.Properties{"JwtKey": secret}),
		}),
		"Endpoints": schema.List(schema.Object(schema.Properties{
			"Type":             schema.Enum("SLURMCTLD", "SLURMDBD", "SLURMRESTD").Required(),
			"PrivateIpAddress": schema.String().Required(),
			"Port":             schema.String().Required(),
			"PublicIpAddress":  schema.String(),
			"Ipv6Address":      schema.String(),
		})).ReadOnly(),
	})
}

type clusterModel struct {
	common
	Networking networking `json:"Networking"`
	Scheduler  struct {
		Type    string `json:"Type"`
		Version string `json:"Version"`
	} `json:"Scheduler"`
	Size      cluster.Size `json:"Size"`
	Slurm     clusterSlurm `json:"SlurmConfiguration"`
	Endpoints []endpoint   `json:"Endpoints"`
}

type networking struct {
	SubnetIDs        []string `json:"SubnetIds"`
	SecurityGroupIDs []string `json:"SecurityGroupIds,omitempty"`
	Type             string   `json:"NetworkType,omitempty"`
}

type clusterSlurm struct {
	IdleSeconds int       `json:"ScaleDownIdleTimeInSeconds"`
	Settings    []setting `json:"SlurmCustomSettings,omitempty"`
	Cgroup      []setting `json:"CgroupCustomSettings,omitempty"`
	Slurmdbd    []setting `json:"SlurmdbdCustomSettings,omitempty"`
	Accounting  struct {
		Mode      cluster.Mode `json:"Mode"`
		PurgeDays *int         `json:"DefaultPurgeTimeInDays"`
	} `json:"Accounting"`
	REST struct {
		Mode cluster.Mode `json:"Mode"`
	} `json:"SlurmRest"`
	AuthKey secretVersion `json:"AuthKey"`
	JWT     struct {
		Key secretVersion `json:"JwtKey"`
	} `json:"JwtAuth,omitzero"`
}

type secretVersion struct {
	ARN     string `json:"SecretArn"`
	Version string `json:"SecretVersion"`
}

type endpoint struct {
	Type    string `json:"Type"`
	Address string `json:"PrivateIpAddress"`
	Port    string `json:"Port"`
}

// change sets everything, so that a property left out goes back to its default.
func (m clusterModel) change() cluster.Change {
	s, usual := m.Slurm, cluster.DefaultSpec()
	return cluster.Change{
		Version: &m.Scheduler.Version, IdleSeconds: new(cmp.Or(s.IdleSeconds, usual.IdleSeconds)),
		Settings: settingsIn(s.Settings), Cgroup: settingsIn(s.Cgroup), Slurmdbd: settingsIn(s.Slurmdbd),
		Accounting: new(cmp.Or(s.Accounting.Mode, usual.Accounting)), PurgeDays: cmp.Or(s.Accounting.PurgeDays, &usual.PurgeDays),
		REST: new(cmp.Or(s.REST.Mode, usual.REST)),
	}
}

type clusterOperations struct{ clusters *cluster.Service }

func (o clusterOperations) create(ctx context.Context, call cluster.Call, m clusterModel) (*cluster.Resource, error) {
	c, err := o.clusters.CreateCluster(ctx, call, cluster.NewCluster{
		Name: m.Name, Scheduler: m.Scheduler.Type, Size: m.Size, Networking: cluster.Networking(m.Networking), Tags: m.firstTags(), Change: m.change(),
	})
	if err != nil {
		return nil, err
	}
	return &c.Resource, nil
}

func (o clusterOperations) update(ctx context.Context, now live, wanted clusterModel) error {
	model, _ := o.model(now, wanted)
	change, current := wanted.change(), model.change()
	if now.rollingBack { // a version never goes back, and the rest of the stack must
		change.Version = current.Version
	}
	if reflect.DeepEqual(change, current) && now.Status == cluster.Active {
		return nil
	}
	dropIfSame(&change.Version, current.Version)
	_, err := o.clusters.UpdateCluster(ctx, now.call(), now.ID, change)
	return err
}

func (o clusterOperations) delete(ctx context.Context, now live) error {
	return o.clusters.DeleteCluster(ctx, now.call(), now.ID)
}

func (clusterOperations) model(now live, written clusterModel) (m clusterModel, notices []string) {
	c := now.family.Cluster
	spec := c.Spec
	m = clusterModel{common: commonOf(now, c.Errors, written.common), Networking: networking(c.Networking), Size: c.Size, Endpoints: []endpoint{}}
	m.Scheduler.Type, m.Scheduler.Version = "SLURM", spec.Version
	m.Slurm = clusterSlurm{
		IdleSeconds: spec.IdleSeconds, Settings: settingsOut(spec.Settings), Cgroup: settingsOut(spec.Cgroup), Slurmdbd: settingsOut(spec.Slurmdbd),
		AuthKey: secretVersion{c.KeyARN, c.KeyVersion},
	}
	m.Slurm.Accounting.Mode, m.Slurm.Accounting.PurgeDays, m.Slurm.REST.Mode = spec.Accounting, &spec.PurgeDays, spec.REST
	if spec.REST == cluster.ModeStandard {
		m.Slurm.JWT.Key = secretVersion(c.TokenKey)
	}
	for _, e := range c.Endpoints() {
		m.Endpoints = append(m.Endpoints, endpoint{e.Type, c.ControllerAddress, strconv.Itoa(e.Port)})
	}
	if asked := written.Scheduler.Version; asked != "" && asked != spec.Version {
		notices = append(notices, "Scheduler.Version is "+spec.Version+", and cannot go back to "+asked+"; write the newer one.")
	}
	if key := written.Slurm.JWT.Key; key.ARN != "" && key.ARN != c.TokenKey.ARN {
		notices = append(notices, "SlurmConfiguration.JwtAuth has no effect: every cluster makes its own key.")
	}
	if key := written.Slurm.AuthKey; key.ARN != "" && key.ARN != c.KeyARN {
		notices = append(notices, "SlurmConfiguration.AuthKey has no effect: every cluster makes its own key.")
	}
	return m, notices
}

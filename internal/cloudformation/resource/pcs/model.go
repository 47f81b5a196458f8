package pcs

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// common is the properties that the types share. A cluster has no ClusterId.
type common struct {
	Name      string            `json:"Name"`
	ClusterID string            `json:"ClusterId,omitempty"`
	Tags      map[string]string `json:"Tags,omitempty"`
	ARN       string            `json:"Arn"`
	ID        string            `json:"Id"`
	Status    cluster.Status    `json:"Status"`
	Errors    []errorInfo       `json:"ErrorInfo"`
}

type errorInfo struct {
	Code    string `json:"Code"`
	Message string `json:"Message"`
}

func commonOf(now live, errs []cluster.ErrorInfo, written common) common {
	c := common{Name: now.Name, Tags: now.Tags, ARN: now.ARN(), ID: now.ID, Status: now.Status, Errors: []errorInfo{}}
	if now.Kind != cluster.KindCluster {
		c.ClusterID = cmp.Or(written.ClusterID, now.ClusterID)
	}
	for _, info := range errs {
		c.Errors = append(c.Errors, errorInfo(info))
	}
	return c
}

// firstTags is nil if there are none, as the service refuses an empty map.
func (c common) firstTags() map[string]string {
	if len(c.Tags) == 0 {
		return nil
	}
	return c.Tags
}

// schemaOf adds the common properties to a type's own.
func schemaOf(kind cluster.Kind, description string, own schema.Properties) schema.Schema {
	// The names of groups and queues are in host names and on command lines.
	naming := schema.Naming{Longest: cluster.MaxChildName, LowerCase: true, Brief: true}
	s := schema.Schema{Name: string(kind), Description: description, Identifier: []string{"Arn"}, Properties: own}
	if kind == cluster.KindCluster {
		naming = schema.Naming{Longest: cluster.MaxClusterName, LowerCase: true}
	} else {
		own["ClusterId"], s.ListedBy = schema.String().Required().CreateOnly(), []string{"ClusterId"}
	}
	maps.Copy(own, schema.Properties{
		"Name": schema.String().Length(cluster.MinName, int64(naming.Longest)).
			Pattern(cluster.NamePattern, "letters, digits and hyphens, starting with a letter").Generated(naming),
		"Tags": schema.TagMap(),
		"Arn":  schema.String().ReadOnly(),
		"Id":   schema.String().ReadOnly(),
		"Status": enum(cluster.Creating, cluster.Active, cluster.Updating, cluster.Deleting,
			cluster.CreateFailed, cluster.UpdateFailed, cluster.DeleteFailed).ReadOnly().Varies(),
		"ErrorInfo": schema.List(schema.Object(schema.Properties{"Code": schema.String(), "Message": schema.String()})).ReadOnly().Varies(),
	})
	return s
}

func enum[S ~string](choices ...S) schema.Shape {
	return schema.Enum(each(choices, func(choice S) string { return string(choice) })...)
}

func idleSecondsShape() schema.Shape { return schema.Integer().Range(1, cluster.MaxIdleSeconds) }

type setting struct {
	Name  string `json:"ParameterName"`
	Value string `json:"ParameterValue"`
}

func settingsShape() schema.Shape {
	return schema.List(schema.Object(schema.Properties{
		"ParameterName": schema.String().Required(), "ParameterValue": schema.String().Required(),
	}))
}

func settingsIn(list []setting) *slurm.Settings {
	return new(slurm.Settings(each(list, func(s setting) slurm.Setting { return slurm.Setting(s) })))
}

func settingsOut(list slurm.Settings) []setting {
	return each(list, func(s slurm.Setting) setting { return setting(s) })
}

// each converts a list. An empty one becomes nil, so that equal settings are deeply equal.
func each[From, To any](list []From, convert func(From) To) (converted []To) {
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

func same[T any](item T) T { return item }

// dropIfSame takes a field out of a change if it would change nothing.
func dropIfSame[T any](wanted **T, current *T) {
	if reflect.DeepEqual(*wanted, current) {
		*wanted = nil
	}
}

// withEmptyValues returns a model as JSON, with the empty strings, lists and
// objects that were written. The service does not keep them, but a client's
// next plan compares them, and its next patch may add to them.
func withEmptyValues(model any, written json.RawMessage) (json.RawMessage, error) {
	encoded, err := json.Marshal(model)
	if err != nil {
		return nil, err
	}
	values, err := schema.Decode(encoded)
	if err != nil {
		return nil, err
	}
	empties, err := schema.Decode(written)
	if err != nil {
		return nil, err
	}
	return json.Marshal(graftEmpty(values, empties))
}

func graftEmpty(current, written any) any {
	switch written := written.(type) {
	case string:
		if current == nil && written == "" {
			return written
		}
	case []any:
		if current == nil && len(written) == 0 {
			return written
		}
		if items, _ := current.([]any); len(items) == len(written) {
			for i := range items {
				items[i] = graftEmpty(items[i], written[i])
			}
		}
	case map[string]any:
		members, _ := current.(map[string]any)
		if members == nil {
			members = map[string]any{}
		}
		for name, value := range written {
			if grafted := graftEmpty(members[name], value); grafted != nil {
				members[name] = grafted
			}
		}
		if current != nil || len(members) == len(written) {
			return members
		}
	}
	return current
}

package pcs

import (
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// In a request, a nil pointer or slice is a member that was left out. An empty
// list is not nil: it clears what was set.

type empty struct{}

type mutation struct {
	ClientToken string `json:"clientToken" wire:"nonempty"`
}

func (m mutation) call(r *wire.Request) cluster.Call {
	return cluster.Call{Region: r.Region, Token: m.ClientToken}
}

type inCluster struct {
	Cluster string `json:"clusterIdentifier" wire:"required"`
}

type paging struct {
	NextToken  string `json:"nextToken"`
	MaxResults int    `json:"maxResults"`
}

func (p paging) domain() cluster.Paging {
	return cluster.Paging{Token: p.NextToken, Size: p.MaxResults}
}

type childListRequest struct {
	inCluster
	paging
}

// summary is what a listing shows of any resource.
type summary struct {
	Name       string         `json:"name"`
	ID         string         `json:"id"`
	ARN        string         `json:"arn"`
	ClusterID  string         `json:"clusterId,omitempty"`
	Status     cluster.Status `json:"status"`
	CreatedAt  string         `json:"createdAt"`
	ModifiedAt string         `json:"modifiedAt"`
}

func summaryOf(r *cluster.Resource) summary {
	// PCS sends times as text, though its protocol's default is a number.
	s := summary{r.Name, r.ID, r.ARN(), r.ClusterID, r.Status, r.CreatedAt.Format(time.RFC3339), r.ModifiedAt.Format(time.RFC3339)}
	if r.Kind == cluster.KindCluster {
		s.ClusterID = ""
	}
	return s
}

type errorInfo struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func errorsOf(errs []cluster.ErrorInfo) []errorInfo {
	return each(errs, func(e cluster.ErrorInfo) errorInfo { return errorInfo(e) })
}

type setting struct {
	Name  string `json:"parameterName" wire:"required"`
	Value string `json:"parameterValue" wire:"required"`
}

func settingsIn(list []setting) *slurm.Settings {
	if list == nil {
		return nil
	}
	return new(slurm.Settings(each(list, func(s setting) slurm.Setting { return slurm.Setting(s) })))
}

func settingsOut(list slurm.Settings) []setting {
	return each(list, func(s slurm.Setting) setting { return setting(s) })
}

// each converts a list. The result is never nil, so a required member is never null.
func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// given returns nil for a list that was left out.
func given[T any](list []T) *[]T {
	if list == nil {
		return nil
	}
	return &list
}

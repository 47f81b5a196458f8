package cluster

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/lib/store"
)

// ImageUse is one thing that names an image.
type ImageUse struct {
	Cluster *Cluster
	// Group is nil for the cluster's controller and login node.
	Group *Group
	Image string
	// Launched is true if the next instance would run it. Otherwise it is only
	// named: by a launch template, a pending update, or settings kept for a rollback.
	Launched bool
}

// User names the cluster or group, for a message.
func (u ImageUse) User() string {
	if u.Group == nil {
		return fmt.Sprintf("cluster %s in %s", u.Cluster.Name, u.Cluster.Region)
	}
	return fmt.Sprintf("group %s of cluster %s in %s", u.Group.Name, u.Cluster.Name, u.Cluster.Region)
}

// ImageUses lists the images that the clusters and groups on a provider name, whether or not they have instances.
func ImageUses(tx *store.Tx, provider, stockImage string) (uses []ImageUse, err error) {
	all, err := clusters.All(tx)
	if err != nil {
		return nil, err
	}
	for _, c := range all {
		if c.Provider == provider {
			uses = append(uses, ImageUse{Cluster: c, Image: stockImage, Launched: true})
		}
		members, err := groups.List(tx, c.ID)
		if err != nil {
			return nil, err
		}
		for _, g := range members {
			if c.providerOfGroup(g) != provider {
				continue
			}
			for _, id := range g.namedImages() {
				uses = append(uses, ImageUse{Cluster: c, Group: g, Image: id, Launched: g.Applied != nil && g.Applied.Launch.Image == id})
			}
		}
	}
	return uses, nil
}

// launches returns the settings that the group has, is getting, or would go back to.
func (g *Group) launches() []Launch {
	launches := []Launch{g.Spec.Launch}
	if g.Applied != nil {
		launches = append(launches, g.Applied.Launch)
	}
	if g.Fallback != nil {
		launches = append(launches, g.Fallback.Launch)
	}
	return launches
}

func (g *Group) namedImages() (ids []string) {
	for _, launch := range g.launches() {
		for _, id := range []string{launch.Image, launch.TemplateData.ImageID} {
			if id != "" && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

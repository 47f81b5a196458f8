package cluster

import (
	"context"
	"slices"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// ScriptLocations returns the address of every script that a group has its nodes
// run as root, or would again if an update were taken back.
func (s *Service) ScriptLocations(ctx context.Context) ([]string, error) {
	all, err := store.Read(ctx, s.options.DB, groups.All)
	var locations []string
	for _, g := range all {
		locations = append(locations, g.scriptLocations()...)
	}
	return locations, err
}

func (g *Group) scriptLocations() (locations []string) {
	for _, script := range g.RootScripts() {
		locations = append(locations, script.Location)
	}
	return locations
}

// RootScripts returns the scripts that the group has its nodes run as root, or would again if an update were taken back.
func (g *Group) RootScripts() (scripts []link.Script) {
	for _, launch := range g.launches() {
		scripts = slices.Concat(scripts, launch.Scripts().Bootstrapped, launch.Scripts().Ready)
	}
	if location := g.Tags[onShutdownTag]; location != "" {
		scripts = append(scripts, link.Script{Location: location})
	}
	return scripts
}

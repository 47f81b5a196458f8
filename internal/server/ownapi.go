package server

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/muster"
	"github.com/muster-hpc/muster/internal/console"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// addConsole adds the web pages, which call the API over the loopback port like any other client.
func (s *server) addConsole(context.Context) error {
	s.console = console.New(console.Options{
		Endpoint: s.endpoint(), Keys: s.keys, Names: s.Config.TLS.Names, Version: s.Version, Log: s.Log,
	})
	return nil
}

// addOwnAPI adds what the command line, the console and the agents call.
func (s *server) addOwnAPI(context.Context) error {
	s.services[link.SigningName] = muster.New(muster.Options{
		Server: client.Server{
			Version: s.Version, Listen: s.settings.Listen, Egress: s.settings.Egress, Secure: s.secureEndpoint,
			Settings: s.Config.Digest(), Background: s.Background,
		},
		Capacity: s.backends.byDefault().Capabilities().Capacity,
		Keys:     s.keys,
		DB:       s.db,
		Clusters: s.clusters,
		Agents:   s.agents,
		Readers:  &s.readers,
		Fleet:    s.fleet,
		Downtime: s.downtime,
		BootLogs: s.bootLogs(),
		History:  s.history,
		Stacks:   s.stacks,
		Objects:  s.objects,
		Storage:  s.inventory.View(),
		Problems: &s.problems,
		Adopted:  s.fileSystems().Sync,
		Backup:   s.backups().Write,
		Invite:   s.console.Invite,
		Log:      s.Log,
	})
	return nil
}

package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/pcs/hostusers"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local"
	"github.com/muster-hpc/muster/internal/server/config"
)

// addSite follows the host's accounts, and has each cluster's notices tell of them and of its ports.
func (s *server) addSite(ctx context.Context) (err error) {
	host := s.Config.Host
	if len(host.GPUs)+len(host.LoginMachines) > 0 && !slices.Contains(s.Config.OpenProviders(), provider.Local) {
		return errors.New(config.FileName + ": host.gpus and host.loginMachines are for the local provider; remove them, or list it in providers")
	}
	if s.site, err = hostusers.Open(ctx, s.db, s.Config.Site(), s.Log); err != nil {
		return fmt.Errorf("%s: %w", config.FileName, err)
	}
	for i, b := range s.backends {
		s.backends[i].host.NoticesOf = func(region, name string) []string {
			return s.site.Notices(region, name, b.host.Provider == provider.Local)
		}
		s.backends[i].host.RoleNotices = s.roleNotices
	}
	s.background = append(s.background, s.site.Run)
	return nil
}

// openOnHost opens the local provider with what the operator gives it of the host.
func (s *server) openOnHost(ctx context.Context, options local.Options) (*local.Provider, error) {
	if err := checkRootless(s.Config); err != nil {
		return nil, err
	}
	host := s.Config.Host
	options.Home, options.GPUs, options.Peers = host.HomeDir(), host.GPUs, host.Peers()
	for _, port := range host.Ports() {
		options.Ports = append(options.Ports, local.Port{Name: port.Name(), Listen: port.Listen})
	}
	if options.Home != "" {
		if err := s.checkHostDir(provider.HostDir{Path: options.Home, Writable: true}); err != nil {
			return nil, fmt.Errorf("%s: host.home: %w", config.FileName, err)
		}
	}
	return local.Open(ctx, options)
}

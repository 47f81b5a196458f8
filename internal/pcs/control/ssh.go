package control

import (
	"context"
	"fmt"

	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

// publishSSH leads the cluster's published ports, if it has any, to its login instance.
func (p *pass) publishSSH(ctx context.Context, instanceID string) error {
	ports := p.options.Site.Ports(p.Cluster.Region, p.Cluster.Name)
	if len(ports) == 0 || p.login.publishedOn == instanceID || !p.options.Instances.CanPublish(p.Cluster) {
		return nil
	}
	hostKey, err := p.options.Site.HostKey(ports[0])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, loginSetupTimeout)
	defer cancel()
	machine := p.options.Machine(instanceID)
	daemon, keyFile := unixuser.PublishedSSH(hostKey)
	if err := machine.Write(ctx, keyFile); err != nil {
		return err
	}
	if err := machine.Keep(ctx, daemon); err != nil {
		return err
	}
	for _, port := range ports {
		if err := p.options.Instances.PublishLogin(ctx, p.Cluster, port.Listen, unixuser.PublishedPort); err != nil {
			return fmt.Errorf("publish SSH at %s: %w", port.Listen, err)
		}
	}
	p.login.publishedOn = instanceID
	return nil
}

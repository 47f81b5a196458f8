package slurm

import (
	"context"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// StopOrder names a controller's daemons, each before the one that it saves its last state to.
var StopOrder = []string{restDaemon.Name, controllerDaemon.Name, accountingDaemon.Name, databaseDaemon.Name}

// ControllerPorts are those of slurmctld, slurmdbd and slurmrestd, which a controller's successor must serve at the same address.
var ControllerPorts = []int{ControllerPort, AccountingPort, RESTPort}

// Stop ends a controller's daemons in good order, so that its successor loses nothing.
func (c *Controller) Stop(ctx context.Context) error {
	for _, name := range StopOrder {
		if err := c.stop(ctx, link.Daemon{Name: name}); err != nil {
			return err
		}
	}
	return nil
}

package slurm

import (
	"context"
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// On PCS the user slurm is SlurmUser, so scripts run `sudo -u slurm sacctmgr`. Here SlurmUser is root, and
// slurm is made an administrator in the accounting database. slurmctld honours that too (validate_super_user, in 24.11.5).
const administrator = "slurm"

// administratorDigest is never written. It is part of the digest of a configuration with accounting,
// so that one which a release without the administrator has applied is loaded again.
var administratorDigest = link.File{Path: "administrator", Content: []byte(administrator)}

// makeAdministrator needs a slurmctld that has registered its cluster with slurmdbd.
func (c *Controller) makeAdministrator(ctx context.Context) error {
	shown, err := c.run(ctx, "sacctmgr", "--noheader", "--parsable2", "show", "user", administrator, "format=adminlevel")
	if err != nil {
		return err
	}
	switch strings.TrimSpace(string(shown)) {
	case "Administrator":
	case "":
		// sacctmgr adds no user without an account. With no shares, it takes nothing from the fair share of others.
		_, err = c.run(ctx, "sacctmgr", "--immediate", "add", "user", administrator, "account=root", "fairshare=0", "adminlevel=administrator")
	default:
		_, err = c.run(ctx, "sacctmgr", "--immediate", "modify", "user", administrator, "set", "adminlevel=administrator")
	}
	return err
}

// keepAdministrator only gives a notice of a failure, as a broken database must not keep jobs from running.
func (c *Controller) keepAdministrator(ctx context.Context) {
	if err := c.makeAdministrator(ctx); err != nil {
		text := fmt.Sprintf("`sudo -u slurm` may lack its rights until Slurm's configuration next changes: %.300s. Use `sudo` alone.", err)
		record := loadRecord{Notices: c.notices}
		record.note(text)
		c.notices = record.Notices
	}
}

package slurm

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// AccountingPort is slurmdbd's, on the controller.
const AccountingPort = 6819

const (
	// The database is beside Slurm's state, on the one volume that outlives the controller's instance.
	databaseDir    = StateDir + "/accounting"
	databaseName   = "slurm_acct_db"
	databaseSocket = "/run/mysqld/mysqld.sock"
	// databaseCertificate protects nothing. With none, slurmdbd's client library
	// fails its first try and waits five seconds; and MariaDB's own, of RSA, is slow to make.
	databaseCertificate = "/run/mysqld/mysqld.pem"
	// dumpPath is a restored database that has yet to be loaded.
	dumpPath = StateDir + "/accounting.sql"
	// joinedPath exists while slurmctld's state has the database's id for the
	// cluster and a copy of its limits. With those it can start without slurmdbd.
	joinedPath = StateDir + "/accounting.joined"

	// databaseTimeout allows for loading a large database that was restored.
	databaseTimeout = 30 * time.Minute
	// rejoinTimeout is how long a slurmctld that can do without slurmdbd waits for it.
	rejoinTimeout = 20 * time.Second
)

// The database has no port and no accounts. Only root can reach its socket.
var databaseDaemon = link.Daemon{Name: DatabaseDaemonName, Args: []string{
	"mariadbd", "--no-defaults", "--user=root", "--datadir=" + databaseDir, "--socket=" + databaseSocket,
	"--skip-networking", "--skip-grant-tables", "--ssl-key=" + databaseCertificate, "--ssl-cert=" + databaseCertificate,
	"--innodb-use-native-aio=0",
	"--innodb-buffer-pool-size=256M", "--innodb-log-file-size=32M", "--innodb-lock-wait-timeout=900",
}}

var accountingDaemon = link.Daemon{Name: AccountingDaemonName, Args: []string{"slurmdbd", "-D"}, Dirs: []string{"/run/slurmdbd"}}

// databaseClient is the start of a command line of one of MariaDB's clients.
func databaseClient(program string) string {
	return program + " --no-defaults --skip-ssl --socket=" + databaseSocket
}

// installDatabase makes the data folder all at once, so that one that exists is whole.
const installDatabase = `
install -d -m 700 /run/mysqld
[ -s ` + databaseCertificate + ` ] || {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost -days 36500 -keyout - >/run/mysqld/new.pem
	mv /run/mysqld/new.pem ` + databaseCertificate + `
}
[ -d ` + databaseDir + ` ] && exit
rm -rf ` + databaseDir + `.new
mariadb-install-db --no-defaults --user=root --datadir=` + databaseDir + `.new --skip-test-db --skip-name-resolve \
	--innodb-use-native-aio=0 --innodb-log-file-size=32M >&2
sync -f ` + databaseDir + `.new
mv ` + databaseDir + `.new ` + databaseDir

// purgeSettings are those that the cluster's purge time stands for.
var purgeSettings = []string{
	"PurgeEventAfter", "PurgeJobAfter", "PurgeResvAfter", "PurgeStepAfter", "PurgeSuspendAfter", "PurgeTXNAfter", "PurgeUsageAfter",
}

// accountingFile renders slurmdbd.conf into dir, with overrides replacing its lines.
func (c Config) accountingFile(dir string, overrides Settings) link.File {
	s := Settings{
		{"AuthType", "auth/slurm"},
		{"SlurmUser", "root"},
		{"DbdHost", ControllerHost},
		{"DbdPort", strconv.Itoa(AccountingPort)},
		{"DebugLevelSyslog", "info"},
		{"StorageType", "accounting_storage/mysql"},
		{"StorageHost", "localhost"}, // which means the socket
		{"StorageUser", "root"},
		{"StorageLoc", databaseName},
	}
	if c.PurgeDays > 0 {
		for _, name := range purgeSettings {
			s = s.with(name, fmt.Sprintf("%ddays", c.PurgeDays))
		}
	}
	custom, _ := c.Slurmdbd.Effective(SlurmdbdLevel, c.Host)
	s = overrides.over(custom.over(c.tokenSettings(dir).over(s)))
	return link.File{Path: dir + "/slurmdbd.conf", Mode: 0o600, Content: []byte(fileHeading + s.join("\n") + "\n")}
}

func (c *Controller) keepDatabase(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*startTimeout)
	defer cancel()
	if err := c.script(ctx, installDatabase); err != nil {
		return fmt.Errorf("make the accounting database: %w", err)
	}
	return c.machine.Keep(ctx, databaseDaemon)
}

// awaitDatabase returns when the database answers and holds whatever was restored.
func (c *Controller) awaitDatabase(ctx context.Context) error {
	// slurmdbd would make the database itself, but then uses again the handle whose connection
	// failed, and dies of MariaDB's error 5027 (mysql_db_get_db_connection, in 24.11.5).
	if err := c.await(ctx, databaseDaemon, databaseClient("mariadb")+" -e 'CREATE DATABASE IF NOT EXISTS "+databaseName+"'"); err != nil {
		return err
	}
	// The dump replaces every table, so a load that was cut short is simply done again.
	return c.script(ctx, fmt.Sprintf("[ -e %[1]s ] || exit 0; %[2]s <%[1]s; rm %[1]s", dumpPath, databaseClient("mariadb")))
}

func (c *Controller) hasJoined(ctx context.Context) (bool, error) {
	found, err := c.run(ctx, "find", StateDir, "-maxdepth", "1", "-path", joinedPath)
	return len(found) > 0, err
}

// startAccounting comes before slurmctld reads a configuration that has accounting.
// It reports whether slurmctld has joined the database before.
func (c *Controller) startAccounting(ctx context.Context, config Config, keys []link.File) (joined bool, err error) {
	if joined, err = c.hasJoined(ctx); err != nil {
		return false, err
	}
	if err := c.keepDatabase(ctx); err != nil {
		return joined, err
	}
	patience := databaseTimeout
	if joined {
		patience = rejoinTimeout
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := c.awaitDatabase(waiting); err != nil && !joined {
		return false, err
	}
	if err := c.keepWith(ctx, accountingDaemon, append(keys, config.accountingFile(configDir, nil))); err != nil {
		return joined, err
	}
	// A broken database must not keep jobs from running: slurmctld holds their records until it is back.
	if err := c.await(waiting, accountingDaemon, portIsOpen(AccountingPort)); err != nil && !joined {
		return false, err
	}
	return joined, nil
}

// Prerequisite is a daemon that another had better find listening as it starts, if it is kept at all.
type Prerequisite struct{ Daemon, Network, Address string }

// Prerequisites has them by the name of the daemon that waits. slurmdbd sleeps
// for five seconds after finding no database. A slurmctld that has started without
// slurmdbd dies when that comes back, in 24.11.5, if a queue has AllowQos or DenyQos.
var Prerequisites = map[string]Prerequisite{
	AccountingDaemonName: {DatabaseDaemonName, "unix", databaseSocket},
	ControllerDaemonName: {AccountingDaemonName, "tcp", "127.0.0.1:" + strconv.Itoa(AccountingPort)},
}

// stopAccounting keeps the database's files, for when accounting is on again.
func (c *Controller) stopAccounting(ctx context.Context) error {
	return errors.Join(c.stop(ctx, accountingDaemon), c.stop(ctx, databaseDaemon))
}

const (
	trialDatabase       = "slurm_trial"
	trialAccountingPort = 6815
)

// prepareTrialDatabase gives a trial a database of its own, with the real one's
// accounts and QOS and none of its jobs.
func (c *Controller) prepareTrialDatabase(ctx context.Context, config Config) error {
	if err := c.keepDatabase(ctx); err != nil {
		return err
	}
	if err := c.awaitDatabase(ctx); err != nil {
		return err
	}
	associations := strings.ToLower(config.Name) + "_assoc_table" // a cluster's name is letters, digits and hyphens
	err := c.script(ctx, fmt.Sprintf(`
		%[1]s -e 'DROP DATABASE IF EXISTS %[4]s; CREATE DATABASE %[4]s'
		%[2]s --no-data %[3]s %[5]s >/dev/null 2>&1 || exit 0 # the cluster has never had accounting
		{
			%[2]s --no-data %[3]s
			%[2]s --no-create-info --single-transaction %[3]s %[5]s \
				convert_version_table table_defs_table cluster_table tres_table qos_table acct_table user_table
		} | %[1]s %[4]s`,
		databaseClient("mariadb"), databaseClient("mariadb-dump"), databaseName, trialDatabase, associations))
	return err
}

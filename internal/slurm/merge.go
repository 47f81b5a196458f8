package slurm

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
)

// This file adds one cluster's accounting records to another's database. Slurm's
// own archives cannot: they carry jobs with the ids of associations and QOS
// that mean something else in another database. The tables are those that
// accounting_storage_mysql.c makes in 24.11.5, where a job's key is unique across clusters.

// HasDatabase reports whether an instance has an accounting database in StateDir, in use or not.
func HasDatabase(ctx context.Context, runner Runner) (bool, error) {
	found, err := output(ctx, runner, "find", StateDir, "-maxdepth", "1", "(", "-path", databaseDir, "-o", "-path", dumpPath, ")")
	return len(found) > 0, err
}

// HasAnyDatabase is HasDatabase, but also counts one that the restore of a backup has set aside.
func HasAnyDatabase(ctx context.Context, runner Runner) (bool, error) {
	found, err := output(ctx, runner, "find", StateDir, "-maxdepth", "3", "(", "-name", path.Base(databaseDir), "-o", "-name", path.Base(dumpPath), ")", "-print", "-quit")
	return len(found) > 0, err
}

// ErrNoRecords means that a state volume has no accounting database, or one that no cluster ever used.
var ErrNoRecords = errors.New("it has no accounting records")

// scratchDatabase holds the other cluster's tables, on the controller, during a merge.
const scratchDatabase = "slurm_restored"

//go:embed merge.sql
var prepareMerge string

// MergeAccounting adds the database in the StateDir of an instance that runs no
// daemon to that of a running cluster, and returns how many jobs it had. What
// the cluster has already stays as it is. It adds all or nothing, and may be repeated.
func MergeAccounting(ctx context.Context, source Machine, controller PipedMachine, clusterName string) (jobs int, err error) {
	m := merge{controller: controller, livePrefix: strings.ToLower(clusterName) + "_"}
	defer func() {
		_, dropErr := m.query(context.WithoutCancel(ctx), "DROP DATABASE "+scratchDatabase)
		if err == nil {
			err = dropErr
		}
	}()
	if err := m.copyFrom(ctx, source); err != nil {
		return 0, err
	}
	if jobs, err = m.prepare(ctx); err != nil {
		return 0, err
	}
	statements, err := m.insertions(ctx)
	if err != nil {
		return 0, err
	}
	if _, err := m.query(ctx, "BEGIN;\n"+statements+"COMMIT;"); err != nil {
		return 0, err
	}
	return jobs, NewController(controller).rereadDatabase(context.WithoutCancel(ctx))
}

type merge struct {
	controller PipedMachine
	// The prefixes start the names of each cluster's own tables.
	oldPrefix, livePrefix string
	// moved has, by kind, the old and the new id of each TRES and QOS whose id changes.
	moved map[string][][2]string
}

func (m *merge) pipe(ctx context.Context, script string, input io.Reader) (string, error) {
	var stdout, stderr bytes.Buffer
	code, err := m.controller.Pipe(ctx, scriptArgs(script), input, &stdout, &stderr)
	return stdout.String(), scriptError(code, err, stderr.String())
}

// query runs statements in the scratch database, up to the first that fails, and returns their rows.
func (m *merge) query(ctx context.Context, statements string) (rows [][]string, err error) {
	text, err := m.pipe(ctx, databaseClient("mariadb")+" --batch --skip-column-names "+scratchDatabase, strings.NewReader(statements))
	for line := range strings.Lines(text) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	return rows, err
}

func (m *merge) copyFrom(ctx context.Context, source Machine) error {
	if has, err := HasDatabase(ctx, source); err != nil {
		return err
	} else if !has {
		return ErrNoRecords
	}
	old := NewController(source)
	if err := old.keepDatabase(ctx); err != nil {
		return err
	}
	if err := old.awaitDatabase(ctx); err != nil {
		return err
	}
	dump, dumping := io.Pipe()
	dumped := make(chan error, 1)
	go func() {
		dumped <- old.scriptTo(ctx, dumping, databaseClient("mariadb-dump")+" --single-transaction --hex-blob "+databaseName)
		_ = dumping.Close() // it never fails
	}()
	load := fmt.Sprintf("%[1]s -e 'DROP DATABASE IF EXISTS %[2]s; CREATE DATABASE %[2]s'; %[1]s %[2]s", databaseClient("mariadb"), scratchDatabase)
	_, err := m.pipe(ctx, load, dump)
	_ = dump.Close() // this ends a dump that nobody reads
	return errors.Join(err, <-dumped)
}

// prepare works out the new ids, and counts the jobs.
func (m *merge) prepare(ctx context.Context) (jobs int, err error) {
	// An administrator may have added other clusters, which never connected.
	names, err := m.query(ctx, "SELECT name FROM cluster_table ORDER BY last_port = 0, creation_time LIMIT 1")
	if err != nil {
		return 0, err
	}
	if len(names) == 0 {
		return 0, ErrNoRecords
	}
	m.oldPrefix = strings.ReplaceAll(names[0][0], "`", "``") + "_"
	rows, err := m.query(ctx, m.spell(prepareMerge+"SELECT COUNT(*) FROM `{old}job_table`;"+
		"SELECT kind, old_id, new_id FROM new_ids WHERE kind IN ('tres', 'qos') AND old_id != new_id;"))
	if err != nil {
		return 0, err
	}
	m.moved = map[string][][2]string{}
	for _, row := range rows[1:] {
		m.moved[row[0]] = append(m.moved[row[0]], [2]string{row[1], row[2]})
	}
	return strconv.Atoi(rows[0][0])
}

func (m *merge) spell(statements string) string {
	return strings.NewReplacer("{old}", m.oldPrefix, "{live}", m.livePrefix, "{db}", databaseName).Replace(statements)
}

// mergedTable is a table whose rows are added. With "{old}" in its name it is the cluster's own.
type mergedTable struct {
	name string
	// ids has the kind of id that each of some columns holds, and lists that of each list of ids.
	ids, lists map[string]string
}

func mergedTables() []mergedTable {
	tables := []mergedTable{
		{name: "acct_table"}, {name: "user_table"}, {name: "acct_coord_table"},
		{name: "tres_table", ids: map[string]string{"id": "tres"}},
		{name: "qos_table", ids: map[string]string{"id": "qos"}, lists: map[string]string{"preempt": "qos"}},
		{
			name:  "{old}assoc_table",
			ids:   map[string]string{"id_assoc": "assoc", "id_parent": "assoc", "def_qos_id": "qos"},
			lists: map[string]string{"qos": "qos", "delta_qos": "qos"},
		},
		{name: "{old}job_script_table", ids: map[string]string{"hash_inx": "script"}},
		{name: "{old}job_env_table", ids: map[string]string{"hash_inx": "env"}},
		{name: "{old}job_table", ids: map[string]string{"id_assoc": "assoc", "id_qos": "qos", "script_hash_inx": "script", "env_hash_inx": "env"}},
		{name: "{old}step_table"}, {name: "{old}event_table"},
		{name: "{old}suspend_table", ids: map[string]string{"id_assoc": "assoc"}},
	}
	for _, period := range []string{"hour", "day", "month"} {
		for _, usage := range []string{"usage", "assoc_usage", "qos_usage"} {
			tables = append(tables, mergedTable{name: "{old}" + usage + "_" + period + "_table", ids: map[string]string{"id": "assoc", "id_alt": "qos", "id_tres": "tres"}})
		}
	}
	return tables
}

// rollUpAgain has slurmdbd add up anew the use since the old cluster last did.
const rollUpAgain = "SET @since = COALESCE((SELECT MIN(monthly_rollup) FROM `{old}last_ran_table`), (SELECT MIN(time_start) FROM `{old}event_table`), UNIX_TIMESTAMP());\n" +
	"UPDATE {db}.`{live}last_ran_table` SET daily_rollup = LEAST(daily_rollup, @since), monthly_rollup = LEAST(monthly_rollup, @since),\n" +
	"hourly_rollup = LEAST(hourly_rollup, COALESCE((SELECT MIN(hourly_rollup) FROM `{old}last_ran_table`), @since));\n"

// insertions returns the statements that add the rows. A row whose name or key is taken is left out.
func (m *merge) insertions(ctx context.Context) (string, error) {
	rows, err := m.query(ctx, "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = DATABASE()")
	if err != nil {
		return "", err
	}
	columnsOf := map[string][]string{}
	for _, row := range rows {
		columnsOf[row[0]] = append(columnsOf[row[0]], row[1])
	}
	var statements strings.Builder
	for _, table := range mergedTables() {
		from, into := m.spell(table.name), m.spell(strings.Replace(table.name, "{old}", "{live}", 1))
		var values []string
		for _, column := range columnsOf[from] {
			values = append(values, m.valueOf(table, column))
		}
		if len(values) == 0 {
			return "", fmt.Errorf("the old database has no table %s; another release of Slurm may have made it", from)
		}
		fmt.Fprintf(&statements, "INSERT IGNORE INTO %s.`%s` (`%s`) SELECT %s FROM `%s` o;\n",
			databaseName, into, strings.Join(columnsOf[from], "`, `"), strings.Join(values, ", "), from)
	}
	return statements.String() + m.spell(rollUpAgain), nil
}

// valueOf is the expression for a column's value in the live database.
func (m *merge) valueOf(table mergedTable, column string) string {
	value := "o.`" + column + "`"
	switch {
	case column == "id_resv" || column == "id_wckey": // these are not merged, and their ids would name others
		return "0"
	case table.ids[column] != "":
		return fmt.Sprintf("COALESCE((SELECT new_id FROM new_ids WHERE kind = '%s' AND old_id = %s), %[2]s)", table.ids[column], value)
	case table.lists[column] != "":
		return renumbered(value, m.moved[table.lists[column]])
	case strings.Contains(column, "tres"):
		return renumbered(value, m.moved["tres"])
	}
	return value
}

// renumbered changes the ids in a list such as "1=4,1001=2" or ",+3,-5,". Each
// new id has a mark until the end, so that it is not taken for an old one.
func renumbered(list string, moved [][2]string) string {
	if len(moved) == 0 {
		return list
	}
	for _, ids := range moved {
		list = fmt.Sprintf("REGEXP_REPLACE(%s, '(?<![=#0-9])%s(?![0-9])', '#%s')", list, ids[0], ids[1])
	}
	return "REPLACE(" + list + ", '#', '')"
}

// rereadDatabase has both daemons drop their copies of the accounts. slurmdbd is
// only told to end: the agent then starts it again, even if the server dies meanwhile.
func (c *Controller) rereadDatabase(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*startTimeout)
	defer cancel()
	// A trial's slurmdbd would be the younger.
	if err := c.script(ctx, `pid=$(pgrep --exact --oldest slurmdbd) || exit 0; kill $pid; while kill -0 $pid 2>/dev/null; do sleep 0.1; done`); err != nil {
		return err
	}
	if err := c.await(ctx, accountingDaemon, portIsOpen(AccountingPort)); err != nil {
		return err
	}
	return c.Reconfigure(ctx)
}

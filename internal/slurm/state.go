package slurm

import (
	"context"
	"fmt"
	"io"
	"path"
	"time"

	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// awaitSave has slurmctld save its queue without pausing it. Deleting a partition does that.
const awaitSave = `
asked=$(mktemp)
trap 'rm "$asked"' EXIT
scontrol create partitionname=_save hidden=yes state=inactive 2>/dev/null || true # one may be left over
scontrol delete partitionname=_save
until [ ` + StateDir + `/job_state -nt "$asked" ]; do
	[ $SECONDS -lt 60 ] || { echo "slurmctld does not save its state; is its disk full?" >&2; exit 1; }
	sleep 0.1
done`

// packState takes the queue before the jobs' scripts, so that every job has its
// script. slurmctld replaces each file whole. Status 1 of tar means that something
// changed meanwhile. The variable idle names a database to take as its files.
const packState = `
cd ` + StateDir + `
still_idle() {
	if [ -n "$idle" ] && pgrep -x mariadbd >/dev/null; then
		echo "accounting is being switched on or off; try again when the cluster is ACTIVE" >&2
		exit 1
	fi
}
still_idle
{
	find . -maxdepth 1 -type f ! -name accounting.joined ! -name '*.new' -print0
	find . -mindepth 1 -maxdepth 1 -type d \( ! -name 'accounting*' ! -name lost+found ! -name ` + replacedDir + ` -o -name "$idle" \) -print0
} | tar --create --null --files-from=- --numeric-owner --ignore-failed-read || [ $? = 1 ]
still_idle`

// SaveQueue returns when slurmctld has saved its queue.
func (c *Controller) SaveQueue(ctx context.Context) error { return c.script(ctx, awaitSave) }

// checkRoomToSave comes before a reconfiguration, in which slurmctld saves its state and reads it back.
// On a full disk it would read an older save: it would forget jobs, and run again those that have ended.
func (c *Controller) checkRoomToSave(ctx context.Context) error {
	_, err := c.run(ctx, "bash", "-c", fmt.Sprintf(`(( $(stat -f -c '%%a * %%S' %s) >= %d )) ||
		{ echo "the disk of Slurm's state is full, so slurmctld would forget its latest jobs; free some room and try again" >&2; exit 1; }`, StateDir, disk.FullBelow))
	return err
}

// SaveState writes a tar archive of slurmctld's state, with every job that was
// submitted before the call. It has the accounting database too, unless that is in use.
func (c *Controller) SaveState(ctx context.Context, to io.Writer) (databaseInUse bool, err error) {
	if err := c.SaveQueue(ctx); err != nil {
		return false, err
	}
	if databaseInUse, err = c.hasJoined(ctx); err != nil {
		return false, err
	}
	idle := path.Base(databaseDir)
	if databaseInUse {
		idle = ""
	}
	return databaseInUse, c.scriptTo(ctx, to, "idle="+idle+packState)
}

// SaveAccounting writes a database that is in use as SQL, as it was at one moment.
// Stored procedures are left out, as slurmdbd makes them whenever it starts.
func (c *Controller) SaveAccounting(ctx context.Context, to io.Writer) error {
	return c.scriptTo(ctx, to, databaseClient("mariadb-dump")+" --single-transaction --hex-blob --databases "+databaseName)
}

// PipedMachine is a Machine whose programs can be given input. link.Machine implements it.
type PipedMachine interface {
	Machine
	Pipe(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (exitCode int, err error)
}

// replacedDir, in StateDir, has a folder of what each restore found there. Backups leave it out.
const replacedDir = "replaced"

// unpackState moves the present state to the folder $kept. If that exists, what is
// present is from an earlier try. Jobs' output is named by their ids, so the next
// id stays the higher of the two, if both files are of the known format and the present id is sound.
const unpackState = `
present() { find . -mindepth 1 -maxdepth 1 ! -name ` + replacedDir + ` ! -name lost+found "$@"; }
if [ ! -d "$kept" ]; then
	mkdir -p "$kept.partial"
	present -exec mv --target-directory="$kept.partial" {} +
	mv "$kept.partial" "$kept"
	sync -f .
fi
present -exec rm -rf {} +
tar --extract --no-same-owner
next_id() { od -An -tu4 --endian=big -j "$id_at" -N4 "$1"; }
known() { [ "$(head -c $((${#header} / 2)) "$1" | od -An -tx1 | tr -d ' \n')" = "$header" ]; }
if { known job_state && known "$kept/job_state" && id=$(next_id "$kept/job_state") && [ "$id" -gt "$(next_id job_state)" ] && [ "$id" -le "$max_id" ]; } 2>/dev/null; then
	dd if="$kept/job_state" of=job_state bs=1 skip="$id_at" seek="$id_at" count=4 conv=notrunc status=none
fi
sync -f .`

func unpackScript(stateDir string, restoredAt time.Time) string {
	const maxJobID = 0x03ff0000 // Slurm's default MaxJobId
	return fmt.Sprintf("cd %s; kept=%s/%s header=%x id_at=%d max_id=%d",
		stateDir, replacedDir, restoredAt.UTC().Format("20060102-150405.000"), jobStateHeader, nextIDOffset, maxJobID) + unpackState
}

// RestoreState sets a controller's state aside, and puts in its place what SaveState
// and SaveAccounting wrote, of which the second may be empty. It may be repeated
// with the same time. The next Apply starts the daemons, and loads the database.
func RestoreState(ctx context.Context, machine PipedMachine, restoredAt time.Time, state, accounting *io.SectionReader) error {
	c := NewController(machine)
	if err := c.Stop(ctx); err != nil {
		return err
	}
	feed := func(input *io.SectionReader, script string) error {
		var stderr link.Tail
		code, err := machine.Pipe(ctx, scriptArgs(script), input, io.Discard, &stderr)
		return scriptError(code, err, stderr.String())
	}
	err := feed(state, "rm -f "+appliedPath+"; "+unpackScript(StateDir, restoredAt))
	if err != nil || accounting.Size() == 0 {
		return err
	}
	// Input that is cut short looks like input that has ended, but for its size.
	err = feed(accounting, fmt.Sprintf(`umask 077; cat >%[1]s; sync %[1]s; [ "$(stat -c %%s %[1]s)" = %[2]d ]`, dumpPath, accounting.Size()))
	if err != nil {
		return fmt.Errorf("copy the accounting database to the controller: %w", err)
	}
	return nil
}

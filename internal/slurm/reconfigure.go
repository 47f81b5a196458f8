package slurm

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/keymutex"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// loadRecordPath is on the state's volume, so that a new controller goes on from the last one's files.
const loadRecordPath = ownStateDir + "/loaded.json"

// loadRecord is what slurm.conf was last made from.
type loadRecord struct {
	// Intent is nil if there is no record.
	Intent  *Config        `json:"intent"`
	Changes runTimeChanges `json:"changes"`
	Retired retired        `json:"retired"`
	// Loaded is slurmctld's view just after it read the files. It is nil until then,
	// as a load that is cut short leaves it unknown which files slurmctld runs.
	Loaded  *liveConfig `json:"loaded,omitempty"`
	Notices []Notice    `json:"notices,omitempty"`

	// These are for one load only. Reopened has the queues that take the name of a retired one.
	reopened []string
	running  bool
}

// Notice tells of something that an administrator set up in Slurm, and a reconfiguration could not keep.
type Notice struct {
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}

// A Notice is kept for NoticeLifetime, unless it is crowded out.
const (
	NoticeLifetime = 24 * time.Hour
	mostNotices    = 20
)

// Notices returns those of the reconfigurations up to the last Apply.
func (c *Controller) Notices() []Notice { return c.notices }

func (c *Controller) readLoadRecord(ctx context.Context) (record loadRecord, err error) {
	text, err := c.read(ctx, loadRecordPath)
	if err != nil || len(text) == 0 {
		return record, err
	}
	if err := json.Unmarshal(text, &record); err != nil { // the cluster matters more than the changes
		return loadRecord{Notices: []Notice{{time.Now().UTC().Truncate(time.Second), "What was set with scontrol may be lost, as its record is damaged: " + err.Error()}}}, nil
	}
	return record, nil
}

func (r loadRecord) file() link.File {
	text, _ := json.Marshal(r) // it is plain data
	return link.File{Path: loadRecordPath, Mode: 0o600, Content: text}
}

// config is the intent, with all that slurm.conf has besides.
func (r loadRecord) config() Config {
	config := *r.Intent
	config.changes, config.retired = r.Changes, r.Retired
	return config
}

// planLoad merges an intent with what administrators have changed in the running
// slurmctld. A nil intent stands for the last, and stays nil if there has been none.
func (c *Controller) planLoad(ctx context.Context, intent *Config, startedBefore bool) (next loadRecord, err error) {
	last, err := c.readLoadRecord(ctx)
	intent = cmp.Or(intent, last.Intent)
	if err != nil || intent == nil {
		return next, err
	}
	var live *liveConfig
	if startedBefore {
		if live, err = c.liveConfig(ctx, showCluster, showPartitions, showReservations); err != nil {
			return next, err
		}
	}
	next = loadRecord{Intent: intent, running: live != nil}
	before, after := cmp.Or(last.Intent, intent).conf(configDir), intent.conf(configDir)

	m := newMerger(last.Changes)
	switch {
	case live == nil:
	case last.Loaded != nil:
		// A partition that has nodes is an administrator's, though a queue once had its name.
		last.Retired.Queues = slices.DeleteFunc(last.Retired.Queues, func(name string) bool { return live.Partitions[name].Get("Nodes") != "" })
		nodes, err := c.Nodes(ctx)
		if err != nil {
			return next, err
		}
		m.captureCluster(before, last.Loaded, live)
		m.capturePartitions(before, last.Loaded, live, last.Retired.Queues)
		m.captureNodes(before, nodes)
	case last.Intent == nil:
		m.captureCluster(before, nil, live)
		m.capturePartitions(before, nil, live, nil)
	}
	if live != nil {
		m.dropped = append(m.dropped, live.shrunkenReservations(after)...)
	}
	m.follow(before, after)
	next.Changes = m.changes

	if next.Retired, err = c.retire(ctx, last.Retired, before, after, live); err != nil {
		return next, err
	}
	next.reopened = among(last.Retired.Queues, after.queueNames())
	next.Notices = last.Notices
	next.note(m.dropped...)
	err = c.vet(ctx, &next)
	return next, err
}

func (r *loadRecord) note(texts ...string) {
	now := time.Now().UTC().Truncate(time.Second)
	r.Notices = slices.DeleteFunc(slices.Clone(r.Notices), func(n Notice) bool { return now.Sub(n.At) > NoticeLifetime || slices.Contains(texts, n.Text) })
	for _, text := range texts {
		r.Notices = append(r.Notices, Notice{now, text})
	}
	r.Notices = r.Notices[max(0, len(r.Notices)-mostNotices):]
}

// vet gives up the partitions' changed settings if slurmctld would die of them, as when
// one names a QOS that has since been deleted. The partitions stay, and so do their jobs.
func (c *Controller) vet(ctx context.Context, next *loadRecord) error {
	if len(next.Changes.Partitions) == 0 {
		return nil
	}
	config, key := next.config(), []byte(rand.Text()+rand.Text()) // a trial talks only to itself
	config.TokenKey = key
	started, found, err := c.trial(ctx, config, key)
	if err != nil || started {
		return err
	}
	for name, change := range next.Changes.Partitions {
		change.Settings = nil
		next.Changes.Partitions[name] = change
	}
	next.note(fmt.Sprintf("What was set with scontrol no longer holds: the partitions' settings, as Slurm now rejects them: %.300s.", strings.Join(found, "; ")))
	return nil
}

// Reconfigure makes slurmctld save its state and read its files again. What administrators have changed stands.
func (c *Controller) Reconfigure(ctx context.Context) error {
	defer c.lockFiles()()
	return c.reconfigure(ctx)
}

// filesLocks keeps two loads of one instance from overlapping, as the slower would put the older files
// back. The control loop has one Controller for it, and a stop or a restore of accounting another.
var filesLocks = sync.OnceValue(func() keymutex.KeyMutex { return keymutex.NewHashed(4096) })

func (c *Controller) lockFiles() (unlock func()) {
	instance := fmt.Sprint(c.machine)
	filesLocks().LockKey(instance)
	return func() { _ = filesLocks().UnlockKey(instance) } // it never fails
}

func (c *Controller) reconfigure(ctx context.Context) error {
	next, err := c.planLoad(ctx, nil, true)
	if err != nil {
		return err
	}
	if next.Intent == nil {
		return c.reread(ctx)
	}
	return c.reload(ctx, next, next.config().files(configDir, nil), true)
}

// reload writes files, and has slurmctld read them, starting it if need be.
func (c *Controller) reload(ctx context.Context, next loadRecord, files []link.File, startedBefore bool) error {
	if err := c.vacate(ctx, next.Retired.occupied); err != nil {
		return err
	}
	var deleted []string
	if next.running {
		deleted = c.deletePartitions(ctx, next.Retired.Queues)
	}
	if err := c.machine.Write(ctx, append([]link.File{next.file()}, files...)...); err != nil {
		return err
	}
	if err := c.machine.Keep(ctx, controllerDaemon); err != nil {
		return err
	}
	atStart, err := c.awaitAnswer(ctx, showCluster)
	if err != nil {
		return err
	}
	if startedBefore {
		if err := c.reread(ctx); err != nil {
			return err
		}
	}
	// The files have brought them back, but no job names them any more.
	if kept := except(next.Retired.Queues, c.deletePartitions(ctx, deleted)); len(kept) > 0 {
		if err := c.cancelStranded(ctx, next.Retired.Queues); err != nil {
			return err
		}
	}
	if err := c.reopen(ctx, next.reopened); err != nil {
		return err
	}
	if !startedBefore && len(next.Intent.Queues) == 0 { // a new cluster is ready a command sooner
		next.Loaded = parseLiveConfig(string(atStart))
	} else if next.Loaded, err = c.liveConfig(ctx, showCluster, showPartitions); err != nil {
		return err
	}
	c.notices = next.Notices
	return errors.Join(c.wakeScheduler(ctx, next), c.machine.Write(ctx, next.file()))
}

// wakeScheduler changes a partition to what it is. A slurmctld that has just
// started reads sched_interval at its first pass, which it otherwise puts off for a minute.
func (c *Controller) wakeScheduler(ctx context.Context, record loadRecord) (err error) {
	if queues := record.Intent.Queues; len(queues) > 0 {
		settings, _ := record.Loaded.partition(queues[0].Name)
		_, err = c.run(ctx, "scontrol", "update", "partitionname="+queues[0].Name, "allocnodes="+cmp.Or(settings.Get("AllocNodes"), "ALL"))
	}
	return err
}

package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"unicode"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// LogType is one of a cluster's logs.
type LogType string

// The logs, with the type of their records.
const (
	SchedulerLog LogType = "scheduler" // SchedulerRecord
	JobLog       LogType = "jobs"      // JobRecord
	ScalingLog   LogType = "scaling"   // ScalingRecord
)

// LogTypes lists them all.
var LogTypes = []LogType{SchedulerLog, JobLog, ScalingLog}

const (
	maxLogBytes  = 64 << 20
	logPageBytes = 1 << 20
)

func (t LogType) of(clusterID string) store.Log {
	return store.Log{Name: clusterID + "/" + string(t), MaxBytes: maxLogBytes}
}

// LogQuery selects a part of a log.
type LogQuery struct {
	Type LogType `json:"type" wire:"required"`
	// From is the last page's Next. Without it the page begins with the Last
	// records, or without that too with the oldest that is kept.
	From string `json:"from,omitempty"`
	Last *int   `json:"last,omitempty"`
}

// LogPage is a part of a log.
type LogPage struct {
	ClusterID string            `json:"clusterId"`
	Records   []json.RawMessage `json:"records"`
	Next      string            `json:"next"`
	// More is true if further records can be read at once.
	More bool `json:"more"`
	// Dropped says that records between From and these are no longer kept.
	Dropped bool `json:"dropped,omitempty"`
	// Notice says why the log may lack its latest records.
	Notice string `json:"notice,omitempty"`
}

func (r *Recorder) catchUpWithSpools(ctx context.Context, clusterID string) error {
	return catchUp(ctx, r.collectors(clusterID), (*collector).readSpools)[clusterID]
}

// ReadLastLogs stores what the controller of a cluster that is being deleted has logged, unless it is slow to answer.
func (r *Recorder) ReadLastLogs(ctx context.Context, clusterID string) {
	if err := r.catchUpWithSpools(ctx, clusterID); err != nil {
		r.options.Log.Warn("the last of a deleted cluster's logs may be missing", "cluster", clusterID, "error", err)
	}
}

// check returns the position that From names, which is 0 if it is empty.
func (q LogQuery) check() (from int64, err error) {
	var bad fault.List
	fault.OneOf(&bad, "type", q.Type, LogTypes...)
	if err := bad.Err(); err != nil {
		return 0, err
	}
	if q.Last != nil && *q.Last < 0 {
		return 0, fault.Invalid("last", "must be 0 or more, not %d", *q.Last)
	}
	from, err = strconv.ParseInt(cmp.Or(q.From, "0"), 10, 64)
	if err != nil || from < 0 {
		return 0, fault.Invalid("from", "must be the last reply's next, or left out")
	}
	return from, nil
}

// ReadLog returns a page of a cluster's log. A first page waits for what the controller has logged so far.
func (r *Recorder) ReadLog(ctx context.Context, clusterID string, query LogQuery) (LogPage, error) {
	page := LogPage{ClusterID: clusterID, Records: []json.RawMessage{}}
	from, err := query.check()
	if err != nil {
		return page, err
	}
	isFirst := query.From == ""
	if isFirst {
		if query.Type == ScalingLog {
			err = r.refresh(ctx)
		} else {
			err = r.catchUpWithSpools(ctx, clusterID)
		}
		if err != nil {
			page.Notice = fmt.Sprintf("The latest records may be missing: %v.", err)
		}
	}

	log := query.Type.of(clusterID)
	stored, err := store.Read(ctx, r.options.DB, func(tx *store.Tx) (_ store.LogPage, err error) {
		if isFirst && query.Last != nil {
			from, err = log.Tail(tx, *query.Last)
			if err != nil {
				return store.LogPage{}, err
			}
		}
		return log.Read(tx, from, logPageBytes)
	})
	for _, record := range stored.Records {
		page.Records = append(page.Records, record)
	}
	page.Next = strconv.FormatInt(stored.Next, 10)
	page.More = stored.More
	page.Dropped = stored.Dropped && !isFirst
	return page, err
}

// Envelope is what every record begins with.
type Envelope struct {
	ClusterID    string `json:"resource_id"`
	ResourceType string `json:"resource_type"`
	// Timestamp is in Unix seconds in a JobRecord, and in milliseconds in the others.
	Timestamp int64 `json:"event_timestamp"`
}

func envelope(clusterID string, timestamp int64) Envelope {
	return Envelope{clusterID, "PCS_CLUSTER", timestamp}
}

// encode returns a record as JSON. It also escapes the control characters that JSON allows, as a terminal may act on them.
func encode(record any) []byte {
	text, _ := json.Marshal(record) // records are plain data
	if !bytes.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	var escaped bytes.Buffer
	for _, r := range string(text) {
		if unicode.IsControl(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.Bytes()
}

// SchedulerRecord is a record of the scheduler log, as PCS_SCHEDULER_LOGS has them.
type SchedulerRecord struct {
	Envelope
	Level        string `json:"log_level"`
	Daemon       string `json:"log_name"`
	Scheduler    string `json:"scheduler_type"`
	MajorVersion string `json:"scheduler_major_version"`
	PatchVersion string `json:"scheduler_patch_version"`
	NodeType     string `json:"node_type"`
	Message      string `json:"message"`
}

func schedulerRecord(clusterID string, release release, m link.Message) SchedulerRecord {
	nodeType := m.Daemon + "_primary"
	if m.Daemon == "slurmctld" {
		nodeType = "controller_primary"
	}
	return SchedulerRecord{
		Envelope: envelope(clusterID, m.Time.UnixMilli()), Level: m.Level, Daemon: m.Daemon, NodeType: nodeType,
		Scheduler: "slurm", MajorVersion: release.major, PatchVersion: release.patch,
		Message: m.Time.UTC().Format("[2006-01-02T15:04:05.000-07:00] ") + m.Text + "\n",
	}
}

package slurm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Recovery gives a slurmctld that has crashed what it had not saved. It runs in the controller's agent.
//
// slurmctld saves its queue at most every five seconds (SAVE_MAX_WAIT, in 24.11). After
// a crash it would run again the jobs that had ended or been cancelled since. Their ends are
// in Muster's logs, so Recovery does them again through Slurm's own requests, and holds
// each such job in its prolog until then. A run that was launched and had not ended is a forgotten run:
// the server asks its node whether it has since finished, and it runs again only if not.
type Recovery struct {
	client   *Client
	stateDir string

	mu        sync.Mutex
	state     recoveryState
	startedAt time.Time
	// uncheckedSince is zero once the queue has been read since the last start.
	uncheckedSince time.Time
	// gates has what the prolog of each held job waits on. It is sent whether the job may go on.
	gates map[JobRef][]chan bool
}

// recoveryState is kept in a file, so that a second crash loses nothing of the first.
type recoveryState struct {
	Events    map[JobRef]lostEvent `json:"events,omitempty"`
	Forgotten []link.ForgottenJob  `json:"forgotten,omitempty"`
	Records   openRecords          `json:"records,omitzero"`
}

const (
	recoveryFile = "muster/recovery.json"
	// ForgottenLifetime is how long a forgotten job is told of, and its script kept.
	ForgottenLifetime = 7 * 24 * time.Hour
	mostForgotten     = 5000
)

// NewRecovery returns a Recovery, which has nothing to do before Begin.
func NewRecovery(controller Runner, stateDir string) *Recovery {
	return &Recovery{client: &Client{controller}, stateDir: stateDir, gates: map[JobRef][]chan bool{}}
}

// Begin is for the moment before slurmctld starts. After an orderly stop it finds nothing that Slurm does not know.
func (r *Recovery) Begin(journalsSince func(time.Time) (Journals, error), log io.Writer) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.startedAt = time.Now()
	saved, err := os.Stat(filepath.Join(r.stateDir, jobStateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// Each part that fails leaves the others worth doing.
	var loadErr error
	if r.state.Events == nil {
		loadErr = r.load()
	}
	journals, journalsErr := journalsSince(saved.ModTime().Add(-saveLag))
	events, highestID := journals.lostEvents(saved.ModTime())
	for ref, event := range events {
		// What is left from an earlier crash stands against the requeues that were its own doing.
		if _, owed := r.state.Events[ref]; !owed || event.Fate.isFinal() {
			r.state.Events[ref] = event
		}
	}
	unsaved, unsavedErr := setAsideUnsavedJobs(r.stateDir, highestID)
	r.state.Records.begin(time.Now())
	for _, job := range unsaved {
		if event := cmp.Or(events[JobRef(job.Ref)], events[waitingTasks(leastOf(job.Ref))]); event.Fate.isFinal() {
			r.state.Records.noteEnd(event)
			continue
		}
		r.forget(job)
		_, _ = fmt.Fprintf(log, "muster: job %s was submitted after slurmctld last saved its queue, and must be submitted again; its script is in %s\n", job.Ref, job.Script)
	}
	if len(r.state.Events) > 0 {
		r.uncheckedSince = time.Now()
	}
	return errors.Join(loadErr, journalsErr, unsavedErr, pruneUnsavedJobs(r.stateDir), r.save())
}

func (r *Recovery) forget(job link.ForgottenJob) {
	r.state.Forgotten = append(r.state.Forgotten, job)
	r.state.Forgotten = r.state.Forgotten[max(0, len(r.state.Forgotten)-mostForgotten):]
}

func (r *Recovery) load() error {
	text, err := os.ReadFile(filepath.Join(r.stateDir, recoveryFile))
	if err == nil {
		err = json.Unmarshal(text, &r.state)
	}
	if r.state.Events == nil {
		r.state.Events = map[JobRef]lostEvent{}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (r *Recovery) save() error {
	r.state.Forgotten = slices.DeleteFunc(r.state.Forgotten, func(job link.ForgottenJob) bool { return time.Since(job.At) > ForgottenLifetime })
	path := filepath.Join(r.stateDir, recoveryFile)
	text, _ := json.Marshal(r.state) // it is plain data
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, text, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

// Gate is for a job's prolog. It returns nil if the job may go on, and otherwise what will say whether it may, after a Settle.
func (r *Recovery) Gate(ref JobRef) <-chan bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Until the queue has been read, it is not known which tasks waitingTasks stands for.
	if _, owed := r.state.Events[ref]; !owed && r.uncheckedSince.IsZero() {
		return nil
	}
	gate := make(chan bool, 1)
	r.gates[ref] = append(r.gates[ref], gate)
	return gate
}

// Settle reads the queue and takes the next step for each lost event. It is for one
// goroutine, and to be called again while it reports that something is left.
func (r *Recovery) Settle(ctx context.Context) (left bool, err error) {
	r.mu.Lock()
	idle, unchecked, gates := len(r.state.Events)+len(r.gates) == 0, r.uncheckedSince, maps.Clone(r.gates)
	r.mu.Unlock()
	if idle {
		return r.closeRecords(ctx)
	}
	// Only the prologs that waited before this reading are answered, as their jobs are sure to have nodes in it.
	jobs, err := readJobs(ctx, r.client.runner, "--array", "--states=all")
	if err != nil {
		return true, err
	}
	steps := r.plan(jobs)
	if err := steps.take(ctx, r.client); err != nil {
		return true, err
	}
	left, err = r.record(steps, gates, unchecked)
	recordsLeft, recordsErr := r.closeRecords(ctx)
	return left || recordsLeft, errors.Join(err, recordsErr)
}

// replay is one round of steps.
type replay []replayStep

type replayStep struct {
	step
	event lostEvent
	job   Job
}

func (r *Recovery) plan(jobs []Job) (steps replay) {
	r.mu.Lock()
	defer r.mu.Unlock()
	byRef := make(map[JobRef]Job, len(jobs))
	for _, job := range jobs {
		if !job.isFollower() {
			byRef[job.Ref] = job
			r.inherit(job)
		}
	}
	for ref, event := range r.state.Events {
		steps = append(steps, replayStep{event.next(byRef[ref]), event, byRef[ref]})
	}
	return steps
}

// inherit gives a task the cancellation of its array's waiting tasks, if it was one of them and has no later event.
func (r *Recovery) inherit(task Job) {
	array, _, err := ArrayTasks(task.Label)
	event, wasCancelled := r.state.Events[waitingTasks(array)]
	if _, hasOwn := r.state.Events[task.Ref]; err != nil || !wasCancelled || hasOwn {
		return
	}
	if task.ID == array || task.State == JobConfiguring {
		event.Ref, event.Fate = task.Ref, withdrawn
		r.state.Events[task.Ref] = event
	}
}

// take does each kind of step for all its jobs at once.
func (steps replay) take(ctx context.Context, client *Client) error {
	jobs, statuses := map[step][]Job{}, map[int]int{}
	for _, s := range steps {
		switch {
		case s.step == stepComplete:
			statuses[s.job.ID] = *cmp.Or(s.event.WaitStatus, new(failedStatus))
		case s.step == stepRelease && !s.event.TurnedBack: // nothing holds it
		default:
			jobs[s.step] = append(jobs[s.step], s.job)
		}
	}
	err := errors.Join(client.complete(ctx, statuses), client.CancelJobs(ctx, RefsOf(slices.Concat(jobs[stepCancel], jobs[stepGiveUp]))))
	if len(jobs[stepTurnBack]) > 0 {
		err = errors.Join(err, client.SendBack(ctx, jobs[stepTurnBack]))
	}
	// These fail for a job that has just moved on. The next reading shows that, or it only waits a little longer.
	_ = client.Requeue(ctx, RefsOf(jobs[stepRequeue]))
	_ = client.RunAgain(ctx, RefsOf(jobs[stepRunAgain]))
	_ = client.StartAfter(ctx, RefsOf(jobs[stepRelease]), 2*time.Second)
	return err
}

// record notes what a round has done, and answers the prologs that waited for it.
func (r *Recovery) record(steps replay, gates map[JobRef][]chan bool, unchecked time.Time) (left bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.uncheckedSince.Equal(unchecked) { // slurmctld has crashed again meanwhile
		return true, nil
	}
	r.uncheckedSince = time.Time{}
	stopped := map[JobRef]bool{}
	for _, s := range steps {
		ref := s.event.Ref
		event := r.state.Events[ref] // its node may have answered meanwhile
		switch s.step {
		case stepWait, stepRequeue, stepTurnBack:
			event.Forgotten = event.Forgotten || event.Fate == launched
			event.TurnedBack = event.TurnedBack || s.step == stepTurnBack
			r.state.Events[ref], stopped[ref] = event, true
			continue
		case stepGiveUp:
			r.forget(link.ForgottenJob{Ref: string(ref), At: time.Now().UTC(), Cancelled: true})
			stopped[ref] = true
		case stepCancel, stepComplete:
			stopped[ref] = true
		case stepForget: // a batch job has been named already, by its script
			id, _, _ := strings.Cut(string(ref), "_")
			if !slices.ContainsFunc(r.state.Forgotten, func(job link.ForgottenJob) bool { return job.Ref == id }) && id == string(ref) {
				r.forget(link.ForgottenJob{Ref: id, At: time.Now().UTC()})
			}
		}
		delete(r.state.Events, ref)
	}
	for ref, waiting := range gates {
		for _, gate := range waiting {
			gate <- !stopped[ref]
		}
		r.gates[ref] = r.gates[ref][len(waiting):]
		if len(r.gates[ref]) == 0 {
			delete(r.gates, ref)
		}
	}
	return len(r.state.Events)+len(r.gates) > 0, r.save()
}

// uncheckedPatience bounds how long the server is told to wait for the first reading of the queue.
const uncheckedPatience = time.Minute

// Exchange takes what nodes have said of forgotten runs, after which a Settle is due, and returns what is still open.
func (r *Recovery) Exchange(request link.RecoveryRequest) (report link.RecoveryReport) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, told := range request.Fates {
		event, owed := r.state.Events[JobRef(told.Ref)]
		if !owed || event.Fate != launched {
			continue
		}
		event.Fate, event.Begun, event.WaitStatus = cutShort, told.Begun, told.WaitStatus
		// A script that fails once Slurm has forgotten it may well have failed of that, as its srun does.
		if told.WaitStatus != nil && *told.WaitStatus == 0 {
			event.Fate = exited
		}
		r.state.Events[event.Ref] = event
	}
	report.StartedAt = r.startedAt
	report.Unchecked = !r.uncheckedSince.IsZero() && time.Since(r.uncheckedSince) < uncheckedPatience
	for _, ref := range slices.Sorted(maps.Keys(r.state.Events)) {
		if event := r.state.Events[ref]; event.Fate == launched && event.Forgotten {
			run := link.ForgottenRun{Ref: string(ref), JobID: event.JobID, Node: event.Node, LaunchedAt: event.At}
			report.ForgottenRuns = append(report.ForgottenRuns, run)
		}
	}
	report.ForgottenJobs = slices.Clone(r.state.Forgotten)
	return report
}

// Recovery is Recovery.Exchange, from the server.
func (c *Controller) Recovery(ctx context.Context, fates []link.RunFate) (report link.RecoveryReport, err error) {
	var reply bytes.Buffer
	if err := c.machine.Do(ctx, link.Request{Recovery: &link.RecoveryRequest{Fates: fates}}, &reply); err != nil {
		return report, err
	}
	err = json.Unmarshal(reply.Bytes(), &report)
	return report, err
}

package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

var epoch = time.Date(2026, 1, 31, 23, 58, 0, 0, time.UTC)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

// world is a Recorder on a real store, with the cluster "lab" and its group of four-core nodes at a dollar a second.
type world struct {
	*Recorder
	t      testing.TB
	family cluster.Family
}

func newWorld(t testing.TB) *world {
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	w := &world{Recorder: &Recorder{options: Options{DB: db, Log: slog.New(slog.DiscardHandler)}}, t: t}
	w.family.Cluster = &cluster.Cluster{Resource: cluster.Resource{ID: "pcs_c", Name: "lab"}}
	w.family.Groups = []*cluster.Group{{Resource: cluster.Resource{ID: "pcs_g", Name: "compute"}, Shape: cluster.Shape{Cores: 4}}}
	w.update(func(tx *store.Tx) error { return w.trackClusters(tx, []cluster.Family{w.family}) })
	return w
}

func (w *world) update(change func(*store.Tx) error) {
	w.t.Helper()
	if err := w.options.DB.Update(w.t.Context(), change); err != nil {
		w.t.Fatal(err)
	}
}

// instance joins ten seconds after its launch.
func instance(node string, launched, ended int) *cluster.Instance {
	return &cluster.Instance{
		ID: fmt.Sprint("i-", node, launched), ClusterID: "pcs_c", Role: link.Compute, Hostname: node, Address: "10.0.0.1",
		LaunchedAt: second(launched), RegisteredAt: second(launched + 1), JoinedAt: second(launched + 10),
		EndingAt: second(ended), EndedAt: second(ended),
		LaunchReason: cluster.SchedulerRequested, Reason: cluster.NodeGroupUpdate,
		Compute: cluster.Compute{GroupID: "pcs_g", GroupName: "compute", Type: "big", PricePerHour: 3600},
	}
}

// save stores instances as the cluster's service would, and has the Recorder record them.
func (w *world) save(all ...*cluster.Instance) {
	w.t.Helper()
	table := store.Table[cluster.Instance]{Name: "instances", Key: func(i *cluster.Instance) store.Key {
		return store.Key{ID: i.ID, Scope: i.ClusterID}
	}}
	e := newBatch([]cluster.Family{w.family}, second(0))
	w.update(func(tx *store.Tx) (err error) {
		for _, i := range all {
			err = errors.Join(err, table.Put(tx, i))
		}
		return errors.Join(err, e.store(tx))
	})
	w.apply(e)
}

func completion(id, restarts int, state, nodes string, cpus, from, to int) slurm.Completion {
	return slurm.Completion{Ended: second(to), Run: slurm.Run{
		JobID: id, Restarts: restarts, State: state, Name: "job", User: "ada", Queue: "batch",
		Submitted: epoch, Started: second(from), Nodes: nodes, CPUs: cpus,
	}}
}

func (w *world) complete(all ...slurm.Completion) (fresh int) {
	w.t.Helper()
	w.update(func(tx *store.Tx) error {
		for _, c := range all {
			if _, isFresh, err := storeCompletion(tx, "pcs_c", c); err != nil {
				return err
			} else if isFresh {
				fresh++
			}
		}
		return nil
	})
	return fresh
}

func (w *world) report(by Dimension, until int) CostReport {
	w.t.Helper()
	s := newReportBuilder(by)
	w.update(func(tx *store.Tx) error {
		return s.addCluster(tx, &clusterHistory{ClusterID: "pcs_c", Name: "lab"}, cost.Span{To: second(until)})
	})
	return s.report(0)
}

func (w *world) wantJobs(until int, want string) {
	w.t.Helper()
	var got []string
	for _, row := range w.report(ByJob, until).Rows {
		if !row.Overhead {
			got = append(got, fmt.Sprint(row.JobID, " ", row.Total))
		}
	}
	if strings.Join(got, ", ") != want {
		w.t.Errorf("jobs cost %q, want %s", got, want)
	}
}

func TestEachRunIsChargedOnceToItsOwnInstance(t *testing.T) {
	w := newWorld(t)
	w.save(instance("n-1", 0, 50), instance("n-1", 50, 200), instance("n-2", 0, 200))
	failed, done := completion(1, 0, "NODE_FAIL", "n-1", 4, 20, 70), completion(1, 1, "COMPLETED", "n-[1-2]", 2, 100, 120)
	requeuedLater := completion(1, 1, slurm.JobRequeued, "n-[1-2]", 2, 100, 190)
	if fresh := w.complete(failed, done, done, requeuedLater); fresh != 3 {
		t.Errorf("%d records were new, want all but the repeat", fresh)
	}
	w.wantJobs(1000, "1 $40.00") // 30 s of a whole node, and 20 s of a quarter of two
	w.complete(completion(2, 0, slurm.JobResizing, "n-[1-2]", 8, 130, 140), completion(2, 0, "COMPLETED", "n-2", 4, 130, 145))
	w.wantJobs(1000, "1 $40.00, 2 $25.00")
	want := cost.Breakdown{Jobs: 65 * cost.Dollar, Boot: 30 * cost.Dollar, Idle: 305 * cost.Dollar, Total: 400 * cost.Dollar}
	if total := w.report(ByUser, 1000).Total; total != want {
		t.Errorf("the total is %+v", total)
	}
}

func TestARunningJobPaysUntilItsCompletionSaysBetter(t *testing.T) {
	w := newWorld(t)
	w.save(instance("n-1", 0, 500))
	job := completion(1, 0, "COMPLETED", "n-1", 2, 20, 60)
	list := func(at int, listed ...slurm.Run) {
		w.update(func(tx *store.Tx) error { return storeRunning(tx, "pcs_c", listed, second(at)) })
	}
	list(30, job.Run)
	w.wantJobs(40, "1 $10.00")
	list(70)
	w.wantJobs(500, "1 $25.00")
	w.complete(job)
	list(80, job.Run) // a list that was made before the end
	w.wantJobs(500, "1 $20.00")
}

func TestScalingLogHasEachTransitionOnce(t *testing.T) {
	w := newWorld(t)
	live, refused := instance("n-1", 0, 50), instance("n-2", 20, 21)
	live.EndingAt, live.EndedAt = time.Time{}, time.Time{}
	refused.Address, refused.RegisteredAt, refused.JoinedAt, refused.Reason = "", time.Time{}, time.Time{}, cluster.InsufficientCapacity
	w.save(live, refused)
	w.family.Groups[0].Applied, w.clusters["pcs_c"].live[live.ID].Revision = &cluster.GroupSpec{}, "old"
	e := newBatch([]cluster.Family{w.family}, second(30))
	e.outdated = w.clusters["pcs_c"].outdated()
	w.update(e.store)
	w.save(instance("n-1", 0, 50))

	page, err := w.ReadLog(t.Context(), "pcs_c", LogQuery{Type: ScalingLog, From: "0"})
	var got []string
	for _, text := range page.Records {
		var r ScalingRecord
		err = errors.Join(err, json.Unmarshal(text, &r))
		got = append(got, fmt.Sprint(r.Node, " ", r.Status, " ", r.Reason))
	}
	want := "n-1 LAUNCHED SCHEDULER_REQUESTED, n-1 REGISTERED REGISTER_SUCCESS, n-1 ACTIVE BOOTSTRAP_SUCCESS, " +
		"n-2 LAUNCH_FAILED INSUFFICIENT_CAPACITY, n-1 PENDING_REPLACEMENT NODE_GROUP_UPDATE, n-1 TERMINATED REPLACEMENT_REQUESTED"
	if strings.Join(got, ", ") != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	total, group := w.report(ByGroup, 100).Total.Total, w.Readings()[0].Groups[0]
	if total != 50*cost.Dollar || group.Failures[cluster.InsufficientCapacity] != 1 || group.Join.Seconds != 9 {
		t.Errorf("the total is %s, and the group's reading %+v", total, group)
	}
}

func TestBudgetsNeedNoHistoryAndBeginAgainEachPeriod(t *testing.T) {
	w := newWorld(t)
	live := instance("n-2", 100, 0)
	live.EndingAt, live.EndedAt = time.Time{}, time.Time{}
	w.save(instance("n-1", 0, 150), live) // February begins at second 120
	w.clusters = nil
	w.update(func(tx *store.Tx) error { // as after a restart, and with the ended instance's record pruned
		return errors.Join(instanceUsages.DeleteBefore(tx, "pcs_c", second(1000)), w.trackClusters(tx, []cluster.Family{w.family}))
	})
	c, g, a := w.family.Cluster, w.family.Groups[0], w.clusters["pcs_c"]
	for tag, want := range map[string]string{
		"200": "$210.00 true", "70/month": "$70.00 true", "70.01/day": "$70.00 false", "300/week": "$210.00 false",
	} {
		g.Tags = map[string]string{cluster.BudgetTag: tag}
		b := a.budgetOf(c, g, second(160))
		if got := fmt.Sprint(b.Spent, " ", b.Reached); got != want || (a.spentBudget(c, g, second(160)) != "") != b.Reached {
			t.Errorf("%s: got %s, want %s", tag, got, want)
		}
	}
	g.Tags = map[string]string{cluster.BudgetTag: "215"}
	changed := w.clustersWithChangedBudgets
	woken := fmt.Sprint(changed(second(160)), changed(second(170)), changed(second(180)))
	if woken != "[] [pcs_c] []" {
		t.Errorf("woke %s", woken)
	}
}

func TestPruningKeepsTheJobsOfInstancesThatAreKept(t *testing.T) {
	w := newWorld(t)
	w.save(instance("n-1", -100, -50), instance("n-1", 0, 500))
	w.complete(completion(1, 0, "COMPLETED", "n-1", 4, -80, -60), completion(2, 0, "COMPLETED", "n-1", 4, 20, 30))
	w.update(func(tx *store.Tx) error {
		return (&clusterHistory{ClusterID: "pcs_c"}).prune(tx, second(100).Add(keepUsageFor))
	})
	w.wantJobs(1000, "2 $10.00")
}

func TestPagesAreSmallAndAddUpToTheWhole(t *testing.T) {
	w := newWorld(t)
	instances, ended := []*cluster.Instance{instance("n-1", 0, 2000)}, []slurm.Completion{completion(1, 0, "COMPLETED", "n-1", 1, 20, 1990)}
	for at := 0; at < 2000; at += 50 {
		instances = append(instances, instance("n-2", at, at+45))
		ended = append(ended, completion(at+2, 0, "COMPLETED", "n-[1-2]", 4, at+20, at+40))
		ended = append(ended, completion(at+3, 0, "NODE_FAIL", "n-2", 2, at+40, at+48))
	}
	w.save(instances...)
	w.complete(ended...)
	report := func(ends int) (text string, most int) {
		s := newReportBuilder(ByJob)
		w.update(func(tx *store.Tx) error {
			return eachPage(tx, "pcs_c", cost.Span{From: second(130), To: second(1830)}, ends, func(p page) {
				s.addPage(Subject{}, p)
				most = max(most, len(p.usages)+len(p.runs))
			})
		})
		return fmt.Sprint(s.report(0)), most
	}
	whole, all := report(1000)
	if paged, most := report(3); paged != whole || most > 10 || all < 100 {
		t.Errorf("pages of up to %d of %d records give\n%s, want\n%s", most, all, paged, whole)
	}
}

func TestSeriesHasPeaksAndGaps(t *testing.T) {
	at := func(n, busy int) *sample { return &sample{At: second(n), Counts: Counts{Busy: busy}} }
	var got []string
	for _, p := range pointsOf([]*sample{at(-30, 1), at(70, 5), at(80, 2), at(300, 3)}, second(0), second(370), time.Minute) {
		got = append(got, fmt.Sprint(p.Time.Sub(epoch).Minutes(), ":", p.Busy))
	}
	if want := "0:1 1:5 2:2 5:3 6:3"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
	w := newWorld(t)
	w.update(func(tx *store.Tx) (err error) {
		for ago := time.Duration(0); ago < keepSeriesFor; ago += 20 * time.Minute {
			err = errors.Join(err, samples.Put(tx, &sample{ClusterID: "pcs_c", At: time.Now().Add(-ago)}))
		}
		return err
	})
	series, err := w.Series(context.Background(), "pcs_c", int(keepSeriesFor.Seconds()))
	if err != nil || len(series.Points) > maxPoints || len(series.Points) < maxPoints-1 {
		t.Errorf("a week has %d points: %v", len(series.Points), err)
	}
}

func TestCSVCellsStayText(t *testing.T) {
	for cell, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@x": "'@x", "\t=1": "' =1", "\r\n@x": "'  @x",
		"a;=1": "a;'=1", "a-b": "a-b", "\x1b[2J": " [2J", "": "",
	} {
		if got := asText(cell); got != want {
			t.Errorf("%q: got %q, want %q", cell, got, want)
		}
	}
}

func TestAPanicInOneClustersReadIsThatClustersFailure(t *testing.T) {
	w := newWorld(t)
	collectors := []*collector{newCollector(w.Recorder, "pcs_bad"), newCollector(w.Recorder, "pcs_good")}
	failures := catchUp(t.Context(), collectors, func(c *collector, ctx context.Context) error {
		return holding(ctx, c.readingQueue, func() error {
			if c.clusterID == "pcs_bad" {
				panic("a bug")
			}
			return nil
		})
	})
	if got := fmt.Sprint(failures); got != "map[pcs_bad:internal error: a bug]" {
		t.Errorf("the failures are %s", got)
	}
	if !collectors[0].readingQueue.TryAcquire(1) {
		t.Error("the panic has left the lock held")
	}
}

// BenchmarkReport's time for each job should not grow with the history.
func BenchmarkReport(b *testing.B) {
	for _, jobs := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(jobs, "jobs"), func(b *testing.B) {
			w := newWorld(b)
			// Half run at once on one long-lived instance, and the rest each have their own.
			w.save(instance("n-1", 0, 100*jobs))
			for batch := 0; batch < jobs; batch += 200 {
				var instances []*cluster.Instance
				var ended []slurm.Completion
				for i := batch; i < batch+200; i += 2 {
					instances = append(instances, instance("n-2", 50*i, 50*i+90))
					ended = append(ended, completion(i, 0, "COMPLETED", "n-1", 1, i, 50*jobs+i))
					ended = append(ended, completion(i+1, 0, "COMPLETED", "n-2", 4, 50*i+20, 50*i+80))
				}
				w.save(instances...)
				w.complete(ended...)
			}
			for b.Loop() {
				if rows := len(w.report(ByJob, 100*jobs).Rows); rows != jobs+1 {
					b.Fatalf("%d rows", rows)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*jobs), "µs/job")
		})
	}
}

func TestTRES(t *testing.T) {
	if got, want := parseTRES("cpu=2,mem=3.50G,node=1,billing=2,gres/gpu=4,license/x=1"), (TRES{2, Memory{3.5, "G"}, 1, 2, 4}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Rejection is Slurm's refusal of a configuration, in its own words.
type Rejection struct{ Complaints []string }

func (r *Rejection) Error() string {
	return "Slurm rejected the configuration: " + strings.Join(r.Complaints, "; ")
}

const (
	trialDir  = "/var/tmp/slurm-trial"
	trialPort = 6814
	// controllerIsReady is what slurmctld logs when it has read its configuration and its state.
	controllerIsReady = "Running as primary controller"
)

// Try finds out whether slurmctld accepts a configuration, and returns a
// *Rejection if not. It starts a second, throw-away slurmctld, because the real
// one dies of some bad values and answers others by dropping the partition,
// with its jobs. A complaint that the current configuration draws too is not
// held against the candidate.
func (c *Controller) Try(ctx context.Context, candidate, current Config, key []byte) (err error) {
	if !candidate.risksRejection(current) {
		return nil
	}
	if candidate.Host.Accounting && !current.Host.Accounting {
		// Nothing else would stop the database that the trial starts.
		defer func() {
			if err != nil {
				_ = c.stopAccounting(ctx) // the next change tries again
			}
		}()
	}
	err = c.judge(ctx, candidate, current, key)
	if _, rejected := errors.AsType[*Rejection](err); rejected && candidate.Host.Accounting {
		// A database that dies during the trial draws complaints too, but not twice.
		err = c.judge(ctx, candidate, current, key)
	}
	return err
}

func (c *Controller) judge(ctx context.Context, candidate, current Config, key []byte) error {
	started, found, err := c.trial(ctx, candidate, key)
	if err != nil || started && len(found) == 0 {
		return err
	}
	_, usual, err := c.trial(ctx, current, key)
	if err != nil {
		return err
	}
	fresh := slices.DeleteFunc(slices.Clone(found), func(line string) bool { return slices.Contains(usual, line) })
	switch {
	case len(fresh) > 0:
		return &Rejection{fresh}
	case !started:
		return &Rejection{append(found, "it did not start")}
	}
	return nil
}

// risksRejection is false if users' own text is the same in both. Slurm accepts
// all that Muster derives itself, such as counts, and those need not wait for a trial.
func (c Config) risksRejection(current Config) bool {
	// An administrator may have deleted a queue's QOS since, and slurmctld would die of that.
	namesQOS := slices.ContainsFunc(c.Queues, func(q Queue) bool { return q.Settings.Get("QOS") != "" })
	return c.Host.Accounting && namesQOS || !slices.Equal(c.customText(), current.customText())
}

func (c Config) customText() []string {
	var lines []string
	add := func(owner string, s Settings) {
		if len(s) > 0 { // which of them take effect depends on the host
			lines = append(lines, fmt.Sprint(owner, " ", s.join(" "), " ", c.Host))
		}
	}
	add("cluster", c.Settings)
	add("cgroup", c.Cgroup)
	if c.Host.Accounting {
		add("slurmdbd", c.Slurmdbd)
	}
	for _, g := range c.Groups {
		if g.Nodes == 0 {
			continue // it is in no file yet
		}
		add("group "+g.Name, g.Settings)
		for _, record := range g.Gres {
			add("gres "+g.Name, record.Settings())
		}
	}
	for _, q := range c.Queues {
		add("queue "+q.Name, q.Settings)
	}
	return lines
}

// trial runs slurmctld with its own port and an empty state, in which every
// node is off, so that it talks to no real daemon. With accounting it has a
// slurmdbd and a database of its own too.
func (c *Controller) trial(ctx context.Context, config Config, key []byte) (started bool, found []string, err error) {
	var daemons sync.WaitGroup
	defer daemons.Wait()
	ctx, cancel := context.WithTimeout(ctx, 3*startTimeout)
	defer cancel()
	// The last trial's daemons have been told to end, but may not have yet.
	clean := fmt.Sprintf("while (%s || %s) 2>/dev/null; do sleep 0.02; done; rm -rf %s",
		portIsOpen(trialPort), portIsOpen(trialAccountingPort), trialDir)
	if _, err := c.run(ctx, "bash", "-c", clean); err != nil {
		return false, nil, err
	}
	overrides := Settings{
		{"SlurmctldPort", strconv.Itoa(trialPort)},
		{"StateSaveLocation", trialDir},
		{"SlurmctldPidFile", trialDir + "/pid"},
		{"AuthInfo", "disable_sack"},
		{"SlurmctldSyslogDebug", "quiet"},
	}
	files := config.keyFiles(trialDir, key)
	if config.Host.Accounting {
		port := strconv.Itoa(trialAccountingPort)
		overrides = overrides.with("AccountingStoragePort", port)
		files = append(files, config.accountingFile(trialDir, Settings{
			{"DbdPort", port}, {"StorageLoc", trialDatabase}, {"PidFile", trialDir + "/slurmdbd.pid"},
			{"AuthInfo", "disable_sack"}, {"DebugLevelSyslog", "quiet"},
		}))
	}
	if err := c.machine.Write(ctx, append(files, config.files(trialDir, overrides)...)...); err != nil {
		return false, nil, err
	}
	if config.Host.Accounting {
		if err := c.prepareTrialDatabase(ctx, config); err != nil {
			return false, nil, err
		}
		started, found, err = c.startOnTrial(ctx, &daemons, "slurmdbd version ", "slurmdbd", "-D")
		if !started {
			return false, found, err
		}
		if err := c.await(ctx, accountingDaemon, portIsOpen(trialAccountingPort)); err != nil {
			return false, nil, err
		}
	}
	started, more, err := c.startOnTrial(ctx, &daemons, controllerIsReady, "slurmctld", "-D", "-c")
	return started, append(found, more...), err
}

// startOnTrial returns once a daemon has printed that it is ready, or has ended. It runs on until the context ends.
func (c *Controller) startOnTrial(ctx context.Context, running *sync.WaitGroup, ready string, args ...string) (started bool, found []string, err error) {
	log := newStartLog(ready)
	ended := make(chan error, 1)
	running.Go(func() {
		_, err := c.machine.Run(ctx, append([]string{"env", "SLURM_CONF=" + trialDir + "/slurm.conf"}, args...), log, log)
		ended <- err
	})
	select {
	case <-log.started:
		started = true
	case err = <-ended:
	}
	return started, complaints(strings.ReplaceAll(log.String(), trialDir+"/", "")), err
}

// startLog keeps what a daemon prints until it has read all its configuration.
type startLog struct {
	mu   sync.Mutex
	text link.Output
	// last is the words that say so. They close started.
	last    string
	started chan struct{}
	ended   bool
}

func newStartLog(ready string) *startLog {
	return &startLog{text: link.Output{Limit: maxOutputBytes}, last: ready, started: make(chan struct{})}
}

// String returns what came before the last words.
func (l *startLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	before, _, _ := strings.Cut(string(l.text.Bytes()), l.last)
	return before
}

func (l *startLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return len(p), nil
	}
	unsearched := max(0, len(l.text.Bytes())-len(l.last))
	if _, err := l.text.Write(p); err != nil {
		return 0, err
	}
	if bytes.Contains(l.text.Bytes()[unsearched:], []byte(l.last)) {
		l.ended = true
		close(l.started)
	}
	return len(p), nil
}

var (
	complaintLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)\b(?:error:|fatal:|ERROR\]) +(.*\S)`) })
	// routine is what slurmctld calls an error in a sound cluster: on an empty
	// state, on a busy host, with no mail program, default queue or cgroups.
	routine = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^Could not open \w+ state file|^NOTE: Trying backup (partition )?state|^High latency for|` +
			`^Configured MailProg|default partition not set|^If using PrologFlags=Contain|` +
			`^Database settings not recommended|^Job accounting information gathered`)
	})
)

func complaints(log string) []string {
	var lines []string
	for _, match := range complaintLine().FindAllStringSubmatch(log, -1) {
		if !slices.Contains(lines, match[1]) && !routine().MatchString(match[1]) {
			lines = append(lines, match[1])
		}
	}
	return lines
}

package slurm

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// stateTrialDir is in memory, so that trials work on a full disk.
	stateTrialDir = "/dev/shm/slurm-state-trial"
	// waitsForDatabase is what slurmctld logs before it waits for slurmdbd without end.
	waitsForDatabase = "Unable to get any information from the state file"
)

// stateTrialSettings keep a trial from acting on anything. It also has a key of
// its own, so the nodes and the sruns that its state names refuse what it sends.
var stateTrialSettings = Settings{
	{"SlurmctldPort", "6813"},
	{"StateSaveLocation", stateTrialDir + "/state"},
	{"SlurmctldPidFile", stateTrialDir + "/pid"},
	{"AuthInfo", "disable_sack"},
	{"SlurmctldSyslogDebug", "quiet"},
	{"AccountingStoragePort", "1"}, // closed, so it takes accounts and QOS from its saved copy
	{"JobCompType", "jobcomp/none"},
	{"PrologSlurmctld", "/bin/true"},
	{"EpilogSlurmctld", "/bin/true"},
	{"ResumeProgram", "/bin/true"},
	{"SuspendProgram", "/bin/true"},
	{"ResumeFailProgram", "/bin/true"},
	{"ResvProlog", "/bin/true"},
	{"ResvEpilog", "/bin/true"},
	{"MailProg", "/bin/true"},
}

// stateTrial starts throw-away slurmctlds on copies of the real one's state. It runs on the controller.
type stateTrial struct {
	runner Runner
	// conf has the real slurm.conf's lines, as they were when the trials began.
	conf []string
	// endurance is how long a slurmctld must last after its start to pass.
	endurance time.Duration
}

// trialResult is how one slurmctld fared.
type trialResult struct {
	passed bool
	// log is what it printed as it started.
	log string
}

func newStateTrial(runner Runner, endurance time.Duration) (*stateTrial, error) {
	conf, err := os.ReadFile(configDir + "/slurm.conf")
	return &stateTrial{runner, strings.Split(string(conf), "\n"), endurance}, err
}

func (t *stateTrial) setting(name string) string {
	for _, line := range t.conf {
		if value, found := strings.CutPrefix(line, name+"="); found {
			return value
		}
	}
	return ""
}

func (t *stateTrial) hasAccounting() bool { return t.setting("AccountingStorageType") != "" }

// run tries the state with some changes, of which the last for a file counts.
func (t *stateTrial) run(ctx context.Context, changes []stateChange) (trialResult, error) {
	defer func() { _ = os.RemoveAll(stateTrialDir) }() // the next trial removes it too
	if err := t.writeConfig(); err != nil {
		return trialResult{}, err
	}
	if err := t.copyState(changes); err != nil {
		return trialResult{}, err
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	log, stuck, ended := newStartLog(controllerIsReady), newStartLog(waitsForDatabase), make(chan struct{})
	var runErr error
	go func() {
		defer close(ended)
		both := io.MultiWriter(log, stuck)
		_, runErr = t.runner.Run(running, []string{"env", "SLURM_CONF=" + stateTrialDir + "/slurm.conf", "slurmctld", "-D"}, both, both)
	}()
	var result trialResult
	select {
	case <-ended:
	case <-stuck.started:
	case <-log.started:
		select {
		case <-ended:
		case <-time.After(t.endurance):
			result.passed = true
		}
	}
	stop()
	<-ended
	result.log = log.String()
	if errors.Is(runErr, context.Canceled) {
		runErr = nil
	}
	return result, errors.Join(ctx.Err(), runErr)
}

func (t *stateTrial) writeConfig() error {
	if err := errors.Join(os.RemoveAll(stateTrialDir), os.MkdirAll(stateTrialDir+"/state", 0o700)); err != nil {
		return err
	}
	// slurmctld looks for its other files beside slurm.conf.
	for _, pattern := range []string{"/*.conf", "/*.lua"} {
		paths, _ := filepath.Glob(configDir + pattern) // the pattern is sound
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(path) == "slurm.conf" }) {
			if err := os.Symlink(path, filepath.Join(stateTrialDir, filepath.Base(path))); err != nil {
				return err
			}
		}
	}
	kept := slices.DeleteFunc(slices.Clone(t.conf), func(line string) bool {
		name, _, _ := strings.Cut(line, "=")
		return stateTrialSettings.Get(name) != ""
	})
	return errors.Join(
		os.WriteFile(stateTrialDir+"/slurm.conf", []byte(strings.Join(append(kept, stateTrialSettings.join("\n")), "\n")+"\n"), 0o600),
		os.WriteFile(stateTrialDir+"/slurm.key", []byte(rand.Text()+rand.Text()), 0o600))
}

func (t *stateTrial) copyState(changes []stateChange) error {
	// sources has the real file that each file of the trial is a copy of.
	sources := map[string]string{}
	for _, file := range stateFiles {
		sources[file.name] = file.name
		if info, err := os.Stat(filepath.Join(StateDir, file.name)); err != nil || info.Size() == 0 {
			sources[file.name] = file.name + earlierSuffix // as slurmctld itself would choose
		}
	}
	for _, change := range changes {
		delete(sources, change.name)
		if change.toEarlier {
			sources[change.name] = change.name + earlierSuffix
		}
	}
	// Without this file slurmctld would wait for slurmdbd to give the cluster an id.
	if err := os.WriteFile(filepath.Join(stateTrialDir, "state", clusterNameFile), []byte(t.setting("ClusterName")+"|1"), 0o600); err != nil {
		return err
	}
	for name, source := range sources {
		content, err := os.ReadFile(filepath.Join(StateDir, source))
		if err == nil {
			err = os.WriteFile(filepath.Join(stateTrialDir, "state", name), content, 0o600)
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return linkJobFiles()
}

// linkJobFiles gives the trial each job's script and environment. They are links
// in folders of its own, as slurmctld empties the folder of a job that it does not know.
func linkJobFiles() error {
	paths, _ := filepath.Glob(StateDir + "/hash.[0-9]/job.*/*") // the pattern is sound
	for _, path := range paths {
		inTrial := stateTrialDir + "/state" + strings.TrimPrefix(path, StateDir)
		if err := errors.Join(os.MkdirAll(filepath.Dir(inTrial), 0o700), os.Symlink(path, inTrial)); err != nil {
			return err
		}
	}
	return nil
}

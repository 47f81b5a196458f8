package supervisor

import (
	"encoding/json"
	"log/slog"
	"os"
	"time"
)

// aliveEvery is how often running instances are noted, and so how far LastAlive may be off.
const aliveEvery = 2 * time.Second

func (d Dir) aliveFile() string { return d.Join("alive.json") }

// LastAlive returns, by id, when a supervisor last saw each of its instances run. It is
// how a server learns the time of a death that it missed, as at the host's reboot.
func LastAlive(dir Dir) map[string]time.Time {
	var seen map[string]time.Time
	text, err := os.ReadFile(dir.aliveFile())
	if err != nil || json.Unmarshal(text, &seen) != nil {
		return nil // a power cut may empty the file
	}
	return seen
}

// recordAlive keeps the file that LastAlive reads, for as long as the supervisor runs.
func (s *supervisor) recordAlive() {
	var seen map[string]time.Time
	failing := false
	for now := range time.Tick(aliveEvery) {
		var err error
		seen, err = s.noteAlive(now, seen)
		if err != nil && !failing {
			slog.Warn("cannot record which instances run", "error", err)
		}
		failing = err != nil
	}
}

// noteAlive writes the file once, and returns what is in it. An instance that has exited keeps its earlier time.
func (s *supervisor) noteAlive(now time.Time, earlier map[string]time.Time) (map[string]time.Time, error) {
	instances := s.list(Filter{})
	if len(instances) == 0 {
		// The file may be the last supervisor's, and no server may have read it yet.
		return earlier, nil
	}
	seen := make(map[string]time.Time, len(instances))
	for _, instance := range instances {
		seen[instance.ID] = now.UTC()
		if instance.Exited {
			seen[instance.ID] = earlier[instance.ID]
		}
	}
	return seen, writeAlive(s.dir, seen)
}

// writeAlive does not wait for the disk, as it is called so often and the record is only an estimate.
func writeAlive(dir Dir, seen map[string]time.Time) error {
	text, err := json.Marshal(seen)
	if err != nil {
		return err
	}
	next := dir.aliveFile() + ".new"
	if err := os.WriteFile(next, text, 0o600); err != nil {
		return err
	}
	return os.Rename(next, dir.aliveFile())
}

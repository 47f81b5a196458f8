package supervisor

import (
	"encoding/json"
	"log/slog"
	"os"
	"time"
)

// aliveEvery is how early LastAlive may put an instance's end.
const aliveEvery = 2 * time.Second

func (d Dir) aliveFile() string { return d.Join("alive.json") }

// LastAlive returns, by id, when a holder last saw each of its instances run. It is
// how a server learns the time of a death that it missed, as at the host's reboot.
func LastAlive(dir Dir) map[string]time.Time {
	var seen map[string]time.Time
	text, err := os.ReadFile(dir.aliveFile())
	if err != nil || json.Unmarshal(text, &seen) != nil {
		return nil // a power cut may empty the file
	}
	return seen
}

// recordAlive keeps the file that LastAlive reads, for as long as the holder runs.
func (h *holder) recordAlive() {
	var seen map[string]time.Time
	failing := false
	for now := range time.Tick(aliveEvery) {
		instances := h.list()
		if len(instances) == 0 {
			continue // no server may have read the last holder's record yet
		}
		earlier := seen
		seen = make(map[string]time.Time, len(instances))
		for _, instance := range instances {
			seen[instance.ID] = now.UTC()
			if instance.Exited {
				seen[instance.ID] = earlier[instance.ID]
			}
		}
		err := writeAlive(h.dir, seen)
		if err != nil && !failing {
			slog.Warn("cannot record which instances run", "error", err)
		}
		failing = err != nil
	}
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

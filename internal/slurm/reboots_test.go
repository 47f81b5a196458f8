package slurm

import "testing"

func TestOnlyRebootsThatSlurmLostAreFinished(t *testing.T) {
	const ending = "muster: its reboot is ending"
	for name, test := range map[string]struct{ state, next, reason, drainedFor string }{
		"requested":             {"IDLE+CLOUD+REBOOT_REQUESTED", "", "reboot requested", ""},
		"under way":             {"DOWN+CLOUD+REBOOT_ISSUED", "DOWN", "firmware : reboot issued", ""},
		"lost":                  {"IDLE+CLOUD+REBOOT_ISSUED", "", "", ending},
		"lost under a job":      {"MIXED+CLOUD+REBOOT_ISSUED", "", "reboot requested : reboot issued", ending},
		"ASAP":                  {"IDLE+CLOUD+DRAIN+REBOOT_ISSUED", "UNKNOWN", "Reboot ASAP : reboot issued", ending},
		"to be resumed":         {"IDLE+CLOUD+DRAIN+REBOOT_ISSUED", "RESUME", "bad disk : reboot issued", ending},
		"drained beforehand":    {"IDLE+CLOUD+DRAIN+REBOOT_ISSUED", "", "bad disk : reboot issued", ""},
		"about to be resumed":   {"IDLE+CLOUD+DRAIN+REBOOT_ISSUED", "RESUME", ending, ""},
		"to stay down":          {"IDLE+CLOUD+REBOOT_ISSUED", "DOWN", "firmware : reboot issued", "firmware : reboot issued : reboot complete"},
		"down, with no reason":  {"IDLE+CLOUD+REBOOT_ISSUED", "DOWN", "", "reboot complete"},
		"undrained since":       {"IDLE+CLOUD+REBOOT_ISSUED", "DOWN", "firmware : reboot complete", ending},
		"kept down, as is done": {"IDLE+CLOUD+DRAIN+REBOOT_ISSUED", "DOWN", "reboot complete", ""},
	} {
		record := "a-1\n   State=" + test.state + " Weight=1\n"
		if test.next != "" {
			record += "   NextState=" + test.next + "\n"
		}
		reason, needed := parseNode(record + "   Reason=" + test.reason).drainToFinishReboot()
		if needed != (test.drainedFor != "") || needed && reason != test.drainedFor {
			t.Errorf("%s: drained is %v, for %q; want %q", name, needed, reason, test.drainedFor)
		}
	}
}

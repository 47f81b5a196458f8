package link

import "time"

// Lifecycle is the scripts that a group's nodes run as they boot. Groups are stored with it.
type Lifecycle struct {
	Bootstrapped []Script `json:"bootstrapped,omitempty"`
	Ready        []Script `json:"ready,omitempty"`
	Caching      string   `json:"caching,omitempty"`
}

// Script is one lifecycle script. Its optional fields are empty where the user left them out.
type Script struct {
	Name      string   `json:"name"`
	Location  string   `json:"location"`
	VersionID string   `json:"versionId,omitempty"`
	Checksum  string   `json:"checksum,omitempty"`
	Arguments []string `json:"arguments,omitempty"`
	OnError   string   `json:"onError,omitempty"`
	Execution string   `json:"execution,omitempty"`
	// Content, which only a rehearsal sets, is run in place of a download.
	Content []byte `json:"content,omitempty"`
}

// PCS's policies. The first of each set is the default.
const (
	Terminate    = "TERMINATE"
	StopSequence = "STOP_SEQUENCE"
	Continue     = "CONTINUE"

	FirstBootOnly = "FIRST_BOOT_ONLY"
	EveryBoot     = "EVERY_BOOT"

	CacheOnce       = "CACHE_ONCE"
	RefreshOnReboot = "REFRESH_ON_REBOOT"
)

// ScriptSettings is how a node gets and runs any script.
type ScriptSettings struct {
	// Timeout is the deadline of each script, and of each part of user data.
	Timeout time.Duration `json:"timeout"`
	// ExtraCAs is certificates in PEM, trusted beside the image's.
	ExtraCAs []byte `json:"extraCas,omitempty"`
	// Offline says that the node was launched with no way out.
	Offline bool `json:"offline,omitempty"`
}

// Shutdown is the script to run before a planned termination.
type Shutdown struct {
	Location string        `json:"location"`
	Timeout  time.Duration `json:"timeout"`
	// Reason is PCS's code for why the instance ends.
	Reason string `json:"reason"`
}

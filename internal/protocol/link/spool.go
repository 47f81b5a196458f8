package link

import "time"

// Spool names a log that waits on a controller's lasting volume for the server to read it.
type Spool string

// The spools. Each has a JSON object on each line.
const (
	SchedulerSpool Spool = "scheduler" // of Message
	JobSpool       Spool = "jobs"      // of slurm.Completion
)

// SpoolPosition is a place in a spool. The zero SpoolPosition is its start.
type SpoolPosition struct {
	Segment int64 `json:"segment"`
	Offset  int64 `json:"offset"`
}

// SpoolRead asks for the SpoolPage at a position, as output.
type SpoolRead struct {
	Spool Spool         `json:"spool"`
	From  SpoolPosition `json:"from"`
}

// SpoolPage is a part of a spool.
type SpoolPage struct {
	// Lines are whole, but one may be blank, or what a full disk left of a record.
	Lines []byte `json:"lines,omitempty"`
	// Next is the position of what follows, and More says whether that is there already.
	Next SpoolPosition `json:"next"`
	More bool          `json:"more,omitempty"`
	// Dropped says that the position asked for is no longer in the spool.
	Dropped bool `json:"dropped,omitempty"`
}

// Message is one message of a Slurm daemon. Its text may have several lines.
type Message struct {
	Time   time.Time `json:"time"`
	Daemon string    `json:"daemon"`
	Level  string    `json:"level"`
	Text   string    `json:"text"`
}

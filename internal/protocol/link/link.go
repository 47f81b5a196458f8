// Package link is the protocol between the server and the agent in each
// instance, and the server's end of it.
//
// The agent dials the server with its instance's own key and upgrades the
// connection to a yamux session. The server opens a stream for each Request,
// which the agent answers with frames. A stream that the agent opens carries
// nothing: it asks the server to look at the cluster now.
//
// Agents outlive the server that launched them, so within one Protocol members
// may be added but never changed.
package link

import (
	"io"
	"io/fs"
	"time"

	"github.com/hashicorp/yamux"
)

// Protocol names this version in the Upgrade header.
const Protocol = "muster-link/1"

// The operation of Muster's own API that an agent upgrades.
const (
	SigningName = "muster"
	Target      = "Muster"
	Operation   = "Link"
)

// Request is the first frame of a stream. Exactly one member is set.
type Request struct {
	Exec *Command `json:"exec,omitempty"`
	// Read names a file to send as output. One that is missing counts as empty.
	Read string `json:"read,omitempty"`
	// Write replaces files, each one atomically.
	Write []File `json:"write,omitempty"`
	// Keep starts a daemon, unless one of that name is kept already, and
	// restarts it whenever it ends.
	Keep    *Daemon  `json:"keep,omitempty"`
	Restart *Restart `json:"restart,omitempty"`
	// Stop names a daemon to end in good order and keep no more. One that is not kept is no error.
	Stop string `json:"stop,omitempty"`
	// Reread names a file of keys, and returns once the instance's slurmd or
	// sackd, if it has one, has read it again. The daemon is told to unless it soon does.
	Reread string `json:"reread,omitempty"`
	// Accounts replaces those of the boot file.
	Accounts *Accounts `json:"accounts,omitempty"`
	// Mirror makes the instance's shared mounts exactly these.
	Mirror *[]SharedMount `json:"mirror,omitempty"`
	// Follow is an offset in a node's boot log. What comes after it is sent as output, for as long as the stream lasts.
	Follow *int64 `json:"follow,omitempty"`
	// Recovery and ReadSpool are for a controller.
	Recovery  *RecoveryRequest `json:"recovery,omitempty"`
	ReadSpool *SpoolRead       `json:"readSpool,omitempty"`
	// AwaitSpools has the positions up to which the server has read, and returns when there is more.
	AwaitSpools *map[Spool]SpoolPosition `json:"awaitSpools,omitempty"`
	// Shutdown has a node leave Slurm and run a script, unless it has been told
	// to before. It returns at once; the boot log tells when the script is over.
	Shutdown *Shutdown `json:"shutdown,omitempty"`
	// Interrupt publishes in the instance's metadata that it will be taken away at this time.
	Interrupt *time.Time `json:"interrupt,omitempty"`
	// Tags replaces those in the instance's metadata.
	Tags *map[string]string `json:"tags,omitempty"`
	// Health has a controller send its Health as output.
	Health bool `json:"health,omitempty"`
}

// TooOld is an agent's error for a request that it does not know. The server recognises it, so it never changes.
const TooOld = "this instance's agent is too old for the request; replace the instance"

// Command is a program to run. It is ended if its stream closes first.
type Command struct {
	// Args is empty for the user's login shell.
	Args []string `json:"args,omitempty"`
	// User is empty for Muster's own commands, which run as root in "/".
	// A named user gets a session: that user's home and groups, and sudo.
	User     string    `json:"user,omitempty"`
	Terminal *Terminal `json:"terminal,omitempty"`
}

// Terminal asks for a pseudo-terminal, or gives its new size.
type Terminal struct {
	Type    string `json:"type,omitempty"`
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// File is a file owned by root.
type File struct {
	Path    string      `json:"path"`
	Mode    fs.FileMode `json:"mode"`
	Content []byte      `json:"content"`
	// Absent has the file removed, if it is there.
	Absent bool `json:"absent,omitempty"`
}

// Daemon is a program that stays in the foreground. Its output goes to LogPath.
type Daemon struct {
	Name string   `json:"name"`
	Args []string `json:"args"`
	// Env is added to the agent's, as NAME=VALUE.
	Env []string `json:"env,omitempty"`
	// Input is a path to open as its standard input, which is otherwise empty.
	Input string `json:"input,omitempty"`
	// Dirs are made first, as a service manager would.
	Dirs []string `json:"dirs,omitempty"`
}

// LogPath is where the agent keeps the daemon's latest output.
func (d Daemon) LogPath() string { return "/var/log/" + d.Name + ".log" }

// Restart restarts a kept daemon, unless it has started since a given time. It may thus be repeated.
type Restart struct {
	Daemon        string    `json:"daemon"`
	StartedBefore time.Time `json:"startedBefore"`
}

// SessionConfig is the yamux configuration of both ends.
func SessionConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.AcceptBacklog = 32     // bounds what a peer can have buffered
	config.LogOutput = io.Discard // it logs every closed connection; callers see the errors that matter
	return config
}

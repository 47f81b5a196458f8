// Package statedir knows the files in an installation's state folder, MUSTER_HOME,
// through which the server and the command line find each other.
package statedir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/muster-hpc/muster/internal/lib/ids"
)

// Dir is an installation's state folder.
type Dir string

const (
	storeFile   = "state.db"
	keyFile     = "key.json"
	serverFile  = "server.json"
	logFile     = "server.log"
	lockFile    = "server.lock"
	providerDir = "local"
	objectsDir  = "objects"
	bootLogDir  = "evidence"
	tlsDir      = "tls"
	backupDir   = "backup-work"

	kubernetesFile = "kubernetes.json"
	generationFile = "store-generation"
	stoppedFile    = "stopped.json"
	jobsFile       = "interrupted-jobs.json"
)

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// StorePath is the SQLite file.
func (d Dir) StorePath() string { return d.path(storeFile) }

// LogPath is the log of a server that runs in the background.
func (d Dir) LogPath() string { return d.path(logFile) }

// ProviderDir belongs to the local provider.
func (d Dir) ProviderDir() string { return d.path(providerDir) }

// ObjectsDir holds the content of the object store.
func (d Dir) ObjectsDir() string { return d.path(objectsDir) }

// BootLogDir holds instances' timelines and output.
func (d Dir) BootLogDir() string { return d.path(bootLogDir) }

// TLSDir holds the authority that issues the server's own certificates.
func (d Dir) TLSDir() string { return d.path(tlsDir) }

// BackupDir holds a backup's passing copies, and what a restore has replaced or has left for controllers.
func (d Dir) BackupDir() string { return d.path(backupDir) }

// GenerationPath records how far the store has got, so that an older one is noticed.
func (d Dir) GenerationPath() string { return d.path(generationFile) }

// StoreName is the store's name in the folder.
const StoreName = storeFile

// IsCopied reports whether a backup takes an entry of the folder as it is. It
// takes all but the store, which it copies another way, and what belongs to this host.
func IsCopied(name string) bool {
	return !slices.Contains([]string{
		providerDir, backupDir, storeFile, storeFile + "-wal", storeFile + "-shm", storeFile + "-journal", logFile, logFile + ".1", lockFile, "lost+found",
		generationFile, stoppedFile, jobsFile,
	}, name)
}

// Create makes the folder if it is missing.
func (d Dir) Create() error { return os.MkdirAll(string(d), 0o700) }

// Key is the operator's access key.
type Key struct {
	ID     string `json:"accessKeyId"`
	Secret string `json:"secretAccessKey"`
}

// Key reads the operator's key.
func (d Dir) Key() (key Key, err error) { return key, d.read(keyFile, &key) }

// EnsureKey reads the operator's key, and makes it at the first start.
func (d Dir) EnsureKey() (Key, error) {
	key, err := d.Key()
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key = Key{ID: "MUSTER" + ids.Upper(14), Secret: ids.Lower(40)}
	return key, d.write(keyFile, key)
}

// Server is how the last server was run.
type Server struct {
	Listen string `json:"listen"`
	Egress string `json:"egress"`
}

// LastServer returns the zero Server if none has run.
func (d Dir) LastServer() (server Server, err error) {
	if err := d.read(serverFile, &server); !errors.Is(err, fs.ErrNotExist) {
		return server, err
	}
	return server, nil
}

// SetLastServer records where the server listens, for clients and for its successor.
func (d Dir) SetLastServer(server Server) error { return d.write(serverFile, server) }

// Kubernetes is where the installation's Pods are, and the label that marks them as its own.
type Kubernetes struct {
	Installation string `json:"installation"`
	// Server is the API server's URL.
	Server    string `json:"server"`
	Namespace string `json:"namespace"`
	// Kubeconfig and Context are how it was last reached. They are empty inside Kubernetes.
	Kubeconfig string `json:"kubeconfig"`
	Context    string `json:"context"`
	// Copied is true in a restored copy that has not been told to take over. The
	// Pods and claims at this place are then its original's, and must be left alone.
	Copied bool `json:"copied,omitempty"`
}

// KubernetesPath is the file that has that.
func (d Dir) KubernetesPath() string { return d.path(kubernetesFile) }

// Kubernetes returns the zero value if no server has opened that provider.
func (d Dir) Kubernetes() (place Kubernetes, err error) {
	if err := d.read(kubernetesFile, &place); !errors.Is(err, fs.ErrNotExist) {
		return place, err
	}
	return place, nil
}

// SetKubernetes records that, before any Pod is made.
func (d Dir) SetKubernetes(place Kubernetes) error { return d.write(kubernetesFile, place) }

func (d Dir) read(name string, into any) error {
	text, err := os.ReadFile(d.path(name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s is damaged (%w); delete it, and the next server makes a new one", d.path(name), err)
	}
	if !isOwnJSON(d.path(name)) { // the caller would go on to replace it
		return fmt.Errorf("%s was not written by Muster; move it away, or set MUSTER_HOME to another folder", d.path(name))
	}
	return nil
}

// write leaves the old content or the new, whenever it is cut short.
func (d Dir) write(name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.path(name), append(text, '\n'), 0o600, renameio.WithTempDir(string(d)))
}

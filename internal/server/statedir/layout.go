package statedir

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/disk"
)

// kind is one kind of entry that Muster writes in a state folder. Whatever
// matches none is somebody else's, so a new file of Muster's must be added to layout.
type kind struct {
	// pattern matches the entry's name, as in path.Match.
	pattern string
	// isOwn, unless it is nil, looks further, for a name that anybody might use.
	isOwn func(path string) bool
	// inside is what Muster writes in a folder. It is nil for a file.
	inside func() []kind
	// whole is true of a folder with no fixed content, such as a cluster's /home.
	whole bool
}

func file(pattern string, isOwn func(string) bool) kind { return kind{pattern: pattern, isOwn: isOwn} }

func folder(pattern string, inside ...kind) kind {
	return kind{pattern: pattern, inside: func() []kind { return inside }}
}

func tree(pattern string) kind { return kind{pattern: pattern, whole: true} }

// unfinished is what a write of a file through package renameio leaves if it is cut short.
func unfinished(name string) kind { return file("."+name+"[0-9]*", nil) }

func hex(digits int) string { return strings.Repeat("[0-9a-f]", digits) }

// layout is in the order of deletion. An entry comes before those that prove it
// to be Muster's, so that a purge which is cut short can be run again.
func layout() []kind {
	object := file(hex(12)+"-"+hex(20), nil)
	kinds := []kind{
		folder(providerDir, providerLayout()...),
		folder(objectsDir, object, folder("strays", object)),
		folder(bootLogDir, folder("pcs_*", file("i-"+hex(17)+".jsonl", nil))),
		folder(tlsDir, file("authority.pem", isOwnAuthority), unfinished("authority.pem")),
		folder(backupDir, backupLayout()...),
		file(generationFile, nil),
		file(storeFile+"-wal", isOwnStore), file(storeFile+"-shm", isOwnStore), file(storeFile+"-journal", isOwnStore), file(storeFile, isOwnStore),
	}
	for _, name := range []string{stoppedFile, jobsFile, kubernetesFile, serverFile, keyFile} {
		kinds = append(kinds, unfinished(name), file(name, isOwnJSON))
	}
	return append(kinds, file(logFile+".1", isOwnLog), file(logFile, isOwnLog), file(lockFile, isEmpty))
}

// supervisorLockFile keeps its name on disk, which a running supervisor has locked.
const supervisorLockFile = "holder.lock"

func providerLayout() []kind {
	besideSupervisor := func(path string) bool { return disk.Exists(filepath.Join(filepath.Dir(path), supervisorLockFile)) }
	share := []kind{tree("files"), tree("files.new"), file("label", nil), unfinished("label")}
	return []kind{
		folder("instances"), // stopping the supervisor has removed the disks
		folder("volumes", tree("home-pcs_*"), tree("slurm-pcs_*")),
		folder("pools", folder("[a-z]*", folder("fs-*", share...), folder("fsvol-*", share...), tree(".deleted"), tree(".kept"))),
		file("muster", besideSupervisor), unfinished("muster"),
		file("addresses.json", besideSupervisor), unfinished("addresses.json"),
		file("alive.json", besideSupervisor), file("alive.json.new", besideSupervisor),
		file("ports.log", besideSupervisor), file("ports-????-??-??T*.log", besideSupervisor),
		file("hub.nft", besideSupervisor), file("holder.log", besideSupervisor), file(supervisorLockFile, isEmpty),
	}
}

func backupLayout() []kind {
	replaced := kind{pattern: "replaced-????????-??????-*", inside: replacedLayout}
	return []kind{tree("frozen"), tree("incoming"), tree("pending"), replaced, file("unfinished", isEmpty)}
}

// replacedLayout is of what a restore has replaced. That was a state folder, and may hold the operator's files as one does.
func replacedLayout() []kind { return append(layout(), tree("pending")) }

func (k kind) matches(name string) bool {
	matched, _ := path.Match(k.pattern, name) // the patterns are sound
	return matched
}

// IsOwnName reports whether Muster uses a name for an entry of the state folder.
func IsOwnName(name string) bool {
	return slices.ContainsFunc(layout(), func(k kind) bool { return k.matches(name) })
}

// IsInstallation reports whether Muster has ever worked in the folder.
func (d Dir) IsInstallation() bool {
	key := d.path(keyFile)
	return isEmpty(d.path(lockFile)) || isEmpty(filepath.Join(d.ProviderDir(), supervisorLockFile)) ||
		isOwnJSON(key) && !isEmpty(key) || hasOwnSchema(d.StorePath())
}

func isEmpty(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

// head returns the start of a file, or nil if it cannot be read.
func head(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // opening a pipe would block
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	start, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	return start
}

// isOwnJSON goes by a member that Muster always writes, so it knows a file that was edited or cut short too.
func isOwnJSON(path string) bool {
	member := map[string]string{
		keyFile: "accessKeyId", serverFile: "egress", kubernetesFile: "installation", stoppedFile: "stoppedAt", jobsFile: "interruptedAt",
	}[filepath.Base(path)]
	text := head(path)
	var members map[string]json.RawMessage
	if json.Unmarshal(text, &members) == nil {
		return members[member] != nil
	}
	return isEmpty(path) || bytes.HasPrefix(text, []byte(`{"`+member+`"`))
}

// isOwnStore takes the store's path, or that of one of SQLite's files beside it.
// A server makes its key only once it has opened the store, so the key vouches for a store that is damaged.
func isOwnStore(path string) bool {
	dir := Dir(filepath.Dir(path))
	return isOwnJSON(dir.path(keyFile)) || !disk.Exists(dir.StorePath()) || isEmpty(dir.StorePath()) || hasOwnSchema(dir.StorePath())
}

func hasOwnSchema(path string) bool {
	start := head(path)
	return bytes.HasPrefix(start, []byte("SQLite format 3")) && bytes.Contains(start, []byte("goose_db_version")) && bytes.Contains(start, []byte("node_groups"))
}

func isOwnLog(path string) bool {
	start := head(path)
	return isEmpty(path) || bytes.HasPrefix(start, []byte("time=")) || bytes.HasPrefix(start, []byte("muster: "))
}

func isOwnAuthority(path string) bool {
	certificate, _ := pem.Decode(head(path))
	return certificate != nil && bytes.Contains(certificate.Bytes, []byte("Muster authority"))
}

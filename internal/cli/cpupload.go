package cli

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// tar writes over a file in place, so an upload that was cut short would lose the old one.
// All that goes into a folder is therefore unpacked in a hidden one inside it, and moved up
// once everything has arrived. Being inside, that one is on the same file system, and hands
// down the same group and default ACL.
const (
	// surveyScript takes a folder, and reads the paths in it of the folders that will come. It prints those that exist.
	surveyScript = `[ -d "$1" ] || { echo "muster: the cluster has no folder $1; make it first" >&2; exit 1; }
cd -- "$1" || exit
while IFS= read -r -d '' name; do
	if [ -d "./$name" ]; then
		printf '%s\0' "$name"
	elif [ -e "./$name" ]; then
		echo "muster: a folder cannot replace the file $PWD/$name" >&2; exit 1
	fi
done`
	// unpackScript takes a folder and the hidden folders' name. It reads the paths of the folders that exist, an
	// empty one, and then the archive. With no umask modes are kept, and new folders still inherit set-group-id.
	unpackScript = `cd -- "$1" || exit
stages=()
while IFS= read -r -d '' dir && [ -n "$dir" ]; do stages+=("./$dir/$2"); done
discard() {
	trap '' HUP INT PIPE TERM
	for stage in "${stages[@]}"; do
		[ ! -d "$stage" ] || { chmod -R u+rwX "$stage"; rm -rf "$stage"; }
	done
}
trap discard EXIT
# A signal ends tar, and so the script. To exit at one would let a second cut the discarding short.
trap : HUP INT PIPE TERM
umask 0
tar -x -f - --no-same-owner --no-same-permissions --warning=no-timestamp || exit
shopt -s dotglob nullglob
for stage in "${stages[@]}"; do
	[ -d "$stage" ] || continue
	# A folder can be moved to another only while it is writable.
	locked=()
	for entry in "$stage"/*/; do
		[ -w "$entry" ] || [ -L "${entry%/}" ] || { chmod u+w "$entry" && locked+=("${stage%/*}/${entry#"$stage"/}"); }
	done
	find "$stage" -mindepth 1 -maxdepth 1 -exec mv -f -t "${stage%/*}" {} + && rmdir "$stage" || exit
	for entry in "${locked[@]}"; do chmod u-w "$entry"; done
done`
)

// staging says where in the archive each thing goes. Its paths start from the destination's folder.
type staging struct {
	name string
	// existing are the folders that the node has already.
	existing map[string]bool
}

// place returns an entry's path within the hidden folder of the nearest existing one, and that hidden folder.
func (s staging) place(name string) (staged, stage string) {
	parent := path.Dir(name)
	for parent != "." && !s.existing[parent] {
		parent = path.Dir(parent)
	}
	stage = path.Join(parent, s.name)
	within, _ := filepath.Rel(parent, name) // parent is above name
	return path.Join(stage, within), stage
}

func (n nodeShell) upload(ctx context.Context, paths []string, destination string) error {
	var sources []source
	for _, file := range paths {
		info, err := os.Stat(file)
		if err != nil {
			return err
		}
		sources = append(sources, source{file, nameOf(file), info.IsDir()})
	}
	there, err := n.find(ctx, describeScript, destination)
	if err != nil {
		return err
	}
	dir, err := settle(sources, destination, there[0].path, there[0].isDir)
	if err != nil {
		return err
	}
	stages, err := n.survey(ctx, dir, foldersOf(sources))
	if err != nil {
		return err
	}
	var existing bytes.Buffer
	for folder := range stages.existing {
		existing.WriteString(folder + "\x00")
	}
	existing.WriteByte(0)

	archive, toArchive := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		packed <- pack(toArchive, sources, stages)
		_ = toArchive.Close()
	}()
	err = n.run(ctx, unpackScript, []string{dir, stages.name}, io.MultiReader(&existing, archive), func(io.Reader) error { return nil })
	_ = archive.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return packErr
	}
	return err
}

// foldersOf returns the paths that the sources' folders get in the destination's. What cannot be read is left to pack.
func foldersOf(sources []source) (folders []string) {
	for _, s := range sources {
		top, _ := filepath.EvalSymlinks(s.path)
		_ = filepath.WalkDir(top, func(file string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				folders = append(folders, s.nameFor(top, file))
			}
			return nil
		})
	}
	return folders
}

// survey asks which of some folders the node has in dir.
func (n nodeShell) survey(ctx context.Context, dir string, folders []string) (staging, error) {
	stages := staging{name: ".muster-" + rand.Text(), existing: map[string]bool{".": true}}
	var asked bytes.Buffer
	for _, folder := range folders {
		fmt.Fprintf(&asked, "%s\x00", folder)
	}
	limit := int64(asked.Len())
	err := n.run(ctx, surveyScript, []string{dir}, &asked, func(output io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(output, limit))
		for folder := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == 0 }) {
			stages.existing[folder] = true
		}
		return err
	})
	return stages, err
}

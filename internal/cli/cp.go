package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
)

func copyCommand() *cobra.Command {
	var request client.ExecRequest
	cmd := &cobra.Command{
		Use:   "cp [--node NODE] [--user USER] SOURCE... DESTINATION",
		Short: "Copy files and folders to or from a cluster",
		Long: `Copies files and folders, with their modes and times. Either the destination or
every source is CLUSTER:PATH, where PATH starts from the user's home. Sources go
into a destination that is a folder; otherwise the one source takes its name.
A copy that is cut short leaves every existing file whole.`,
		Example: `  muster cp job.sh inputs demo:
  muster cp 'demo:slurm-*.out' .
  muster cp --node controller --user root demo:/var/log/slurmctld.log .`,
		Args: needsArgs(2, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			order, err := parseCopy(args)
			if err != nil {
				return err
			}
			c, err := connect(cmd.Context())
			if err != nil {
				return err
			}
			request.Cluster = order.cluster
			node := nodeShell{c, request, cmd.ErrOrStderr()}
			if order.upload {
				return node.upload(cmd.Context(), order.sources, order.destination)
			}
			return node.download(cmd.Context(), order.sources, order.destination)
		},
	}
	addTargetFlags(cmd, &request)
	return cmd
}

type copyOrder struct {
	cluster, destination string
	sources              []string
	upload               bool
}

func parseCopy(args []string) (copyOrder, error) {
	const usage = "either the destination or every source must be CLUSTER:PATH, of one cluster; write ./ before a local name that has a colon"
	var order copyOrder
	order.cluster, order.destination = splitLocation(args[len(args)-1])
	order.upload = order.cluster != ""
	for _, arg := range args[:len(args)-1] {
		cluster, source := splitLocation(arg)
		if order.upload != (cluster == "") || !order.upload && cluster != cmp.Or(order.cluster, cluster) {
			return copyOrder{}, errors.New(usage)
		}
		order.cluster, order.sources = cmp.Or(order.cluster, cluster), append(order.sources, source)
	}
	return order, nil
}

// splitLocation follows scp: a colon before any slash ends the name of the other side.
func splitLocation(arg string) (cluster, name string) {
	cluster, name, found := strings.Cut(arg, ":")
	if !found || cluster == "" || strings.Contains(cluster, "/") {
		return "", arg
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = "." + name[1:]
	}
	return cluster, cmp.Or(name, ".")
}

// source is something to copy, and the name that it gets in the destination's folder.
type source struct {
	path, name string
	isDir      bool
}

// nameFor returns the path in the destination's folder of a file at or below top, which is the source with links followed.
func (s source) nameFor(top, file string) string {
	within, _ := filepath.Rel(top, file) // a walk stays below top
	return path.Join(s.name, within)
}

// nameOf gives "." for a folder that has no name, whose content is then copied.
func nameOf(file string) string {
	if name := path.Base(file); name != ".." && name != "/" {
		return name
	}
	return "."
}

// settle returns the folder that sources go in, and renames a lone source whose
// destination is no folder. resolved is the destination with links followed.
func settle(sources []source, destination, resolved string, isDir bool) (dir string, err error) {
	if isDir {
		return resolved, nil
	}
	if len(sources) > 1 || strings.HasSuffix(destination, "/") && !sources[0].isDir {
		return "", fmt.Errorf("the destination %q is not a folder; make it first", destination)
	}
	sources[0].name = path.Base(resolved)
	return path.Dir(path.Clean(resolved)), nil
}

// The scripts that run on the node. Paths are arguments, never part of their text.
const (
	// describeScript prints d for a folder or else f, and the path with links followed.
	describeScript = `[ -d "$1" ] && printf d || printf f; realpath -mz -- "$1"`
	// listScript prints d or f and the path of each match, or of the file that has that very name.
	listScript = `pattern=$1 IFS=
[ -e "$1" ] || set -- $1
for file; do
	[ -e "$file" ] || { echo "muster: the cluster has no $pattern that $USER can reach" >&2; exit 1; }
	[ -d "$file" ] && printf d || printf f; printf '%s\0' "$file"
done`
	packScript = `[[ $1 = /* ]] || set -- "./$1"
if [ -d "$1" ]; then cd -- "$1" && exec tar -c -f - --hard-dereference .; exit; fi
cd -- "${1%/*}/" && exec tar -c -f - --dereference --no-unquote "./${1##*/}"`
)

// nodeShell runs scripts on a node as a user. What they print is not trusted.
type nodeShell struct {
	connection
	request client.ExecRequest
	stderr  io.Writer
}

// run gives a script's output to read.
func (n nodeShell) run(ctx context.Context, script string, args []string, stdin io.Reader, read func(io.Reader) error) error {
	// The user's profile may print something first, so a NUL marks the script's start.
	n.request.Command.Args = append([]string{"bash", "-c", `printf '\0'; ` + script, "muster"}, args...)
	stream, err := n.start(ctx, n.request, stdin)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()

	output, toOutput := io.Pipe()
	defer func() { _ = output.Close() }()
	go func() { toOutput.CloseWithError(finish(stream, toOutput, n.stderr)) }()
	buffered := bufio.NewReaderSize(output, 64<<10)
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		_, err = buffered.ReadSlice(0)
	}
	if err == nil {
		err = read(buffered)
	} else if errors.Is(err, io.EOF) {
		err = errors.New("the user's profile ended the session before the copy began")
	}
	if err == nil {
		_, err = io.Copy(io.Discard, buffered) // ends with the script's status
	}
	return cmp.Or(ctx.Err(), err)
}

// find runs describeScript or listScript, and returns at least one file.
func (n nodeShell) find(ctx context.Context, script, arg string) (found []source, err error) {
	const maxListBytes = 16 << 20
	err = n.run(ctx, script, []string{arg}, bytes.NewReader(nil), func(output io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(output, maxListBytes))
		for entry := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == 0 }) {
			found = append(found, source{entry[1:], nameOf(entry[1:]), entry[0] == 'd'})
		}
		if err == nil && (len(found) == 0 || len(text) == maxListBytes) {
			return fmt.Errorf("%q matches no file or too many; name a folder instead", arg)
		}
		return err
	})
	return found, err
}

func (n nodeShell) download(ctx context.Context, patterns []string, destination string) error {
	var sources []source
	for _, pattern := range patterns {
		found, err := n.find(ctx, listScript, pattern)
		if err != nil {
			return err
		}
		for _, s := range found {
			if !wasAskedFor(s.name, nameOf(pattern)) {
				return fmt.Errorf("the node offers %q, which does not match %q; nothing was copied", s.path, pattern)
			}
		}
		sources = append(sources, found...)
	}
	resolved, err := filepath.EvalSymlinks(destination)
	if err != nil {
		resolved = destination // it is new
	}
	info, err := os.Stat(resolved)
	dir, err := settle(sources, destination, resolved, err == nil && info.IsDir())
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for _, s := range sources {
		err := n.run(ctx, packScript, []string{s.path}, bytes.NewReader(nil), func(archive io.Reader) error { return unpack(archive, root, s) })
		if err != nil {
			return err
		}
	}
	return nil
}

// wasAskedFor keeps a node from choosing a name, such as .bashrc, that the shell's rules would not match.
func wasAskedFor(name, pattern string) bool {
	matched, _ := path.Match(strings.ReplaceAll(pattern, "[!", "[^"), name) // a bad pattern matches nothing
	return name == pattern || matched && name != "." && (name[0] != '.' || pattern[0] == '.')
}

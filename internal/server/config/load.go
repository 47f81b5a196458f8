package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/text"
	"github.com/muster-hpc/muster/internal/lib/yamltext"
)

// FileName is the optional configuration file in an installation's state folder.
const FileName = "muster.yaml"

const maxFileBytes = 64 << 10

// Load reads the configuration of the installation whose state folder is dir.
func Load(dir string) (Config, error) {
	path := filepath.Join(dir, FileName)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Default(), nil
	} else if err != nil {
		return Config{}, err
	}
	defer func() { _ = file.Close() }()
	// The limit is on the decoded text, and UTF-16 takes up to two bytes for each of its bytes.
	raw, err := io.ReadAll(io.LimitReader(file, 4*maxFileBytes))
	if err != nil {
		return Config{}, err
	}
	// A comment saved in Latin-1 must not keep the file from loading.
	source := strings.ToValidUTF8(string(text.Decode(raw)), "\ufffd")
	if len(source) > maxFileBytes || len(raw) == 4*maxFileBytes {
		return Config{}, fmt.Errorf("%s is larger than the limit of %d KiB", path, maxFileBytes>>10)
	}
	// Text that was copied from a web page has no-break spaces.
	config, err := parse(strings.ReplaceAll(text.UnixLines(source), "\u00a0", " "))
	if err != nil {
		return Config{}, fmt.Errorf("%s%w", path, err)
	}
	return config, nil
}

// parse reads the text of a muster.yaml. Its errors are made to follow the file's name:
// they start with ":LINE: ", or with ": " if no line is to blame.
func parse(source string) (Config, error) {
	root, err := onlyDocument(source)
	if err != nil {
		return Config{}, err
	}
	config := Default()
	if root == nil {
		return config, nil
	}
	if err := checkDepth(root, 0); err != nil {
		return Config{}, err
	}
	if err := (shapeChecker{}).check(root, reflect.TypeFor[Config](), ""); err != nil {
		return Config{}, err
	}
	if err := root.Decode(&config); err != nil {
		return Config{}, decodingError(err)
	}
	if path, err := config.check(); err != nil {
		if bad, ok := errors.AsType[*fault.Error](err); ok && len(bad.Fields) > 0 && strings.HasPrefix(bad.Fields[0].Name, path) {
			path, err = bad.Fields[0].Name, errors.New(bad.Fields[0].Message)
		}
		return Config{}, fmt.Errorf("%s: %s: %w", lineOf(root, path), path, err)
	}
	return config, nil
}

func errorAt(line int, format string, args ...any) error {
	return fmt.Errorf(":%d: %s", line, fmt.Sprintf(format, args...))
}

// onlyDocument returns the top node of the file, or nil if it has nothing but comments.
func onlyDocument(source string) (*yaml.Node, error) {
	const second = "a second document starts here; remove the --- or ... before it"
	documents, bad := yamltext.Documents(source)
	switch {
	case bad != nil:
		return nil, syntaxError(bad)
	case len(documents) == 0:
		return nil, nil
	case len(documents) > 1:
		return nil, errorAt(documents[1].Line, second)
	}
	// Documents skips an empty first document, at which other programs that read the file would stop.
	var first yaml.Node
	if yaml.Unmarshal([]byte(source), &first) == nil && first.Content[0].ShortTag() == "!!null" {
		return nil, errorAt(documents[0].Line, second)
	}
	return documents[0], nil
}

// syntaxError names three common causes more plainly than the library does.
func syntaxError(bad *yamltext.SyntaxError) error {
	switch {
	case strings.HasPrefix(strings.TrimLeft(bad.Text, " "), "\t"):
		return errorAt(bad.Line, "YAML does not allow a tab here; indent with spaces")
	case strings.Contains(bad.Cause, "max depth"):
		return tooDeep(bad.Line)
	case strings.Contains(bad.Cause, "end of stream"):
		return errorAt(bad.Line, "could not find end character of quoted text; close the quote")
	}
	return errorAt(bad.Line, "%v", bad)
}

// decodingError is for what the checks leave to the library, which is chiefly a key that is given twice.
func decodingError(err error) error {
	bad, ok := errors.AsType[*yaml.LoadError](err)
	switch {
	case !ok:
		return fmt.Errorf(": %w", err)
	case strings.Contains(bad.Message, "already defined"):
		return errorAt(bad.Mark.Line, "%s; keep one of them", bad.Message)
	}
	return errorAt(bad.Mark.Line, "%s", bad.Message)
}

// lineOf returns ":LINE" for a setting such as users[1].uid or, if that was left out, for what should hold it.
func lineOf(root *yaml.Node, setting string) string {
	line, node := "", root
	for _, step := range strings.FieldsFunc(setting, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		node = child(node, step)
		if node == nil {
			break
		}
		line = fmt.Sprintf(":%d", node.Line)
	}
	return line
}

// child returns a list's item by its index or a mapping's value by its key, or nil.
func child(node *yaml.Node, step string) *yaml.Node {
	if node.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(node.Content) {
			return node.Content[i]
		}
		return nil
	}
	for key, value := range entries(node) {
		if key.Value == step {
			return value
		}
	}
	return nil
}

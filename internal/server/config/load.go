package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// FileName is the optional configuration file in an installation's home.
const FileName = "muster.yaml"

const maxFileBytes = 64 << 10

// Load reads the configuration of the installation in home.
func Load(home string) (Config, error) {
	path := filepath.Join(home, FileName)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Default(), nil
	} else if err != nil {
		return Config{}, err
	}
	defer func() { _ = file.Close() }()
	// Windows editors add a byte-order mark, and PowerShell writes UTF-16.
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFileBytes+1))
	if err != nil {
		return Config{}, err
	}
	if len(text) > maxFileBytes {
		return Config{}, fmt.Errorf("%s is larger than the limit of %d KiB", path, maxFileBytes>>10)
	}
	// Text that was copied from a web page has no-break spaces.
	config, err := parse(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(string(text)))
	if err != nil {
		return Config{}, fmt.Errorf("%s%w", path, err)
	}
	return config, nil
}

// parse's errors follow the file's name, and start with ":LINE: " where that is known.
func parse(text string) (Config, error) {
	config := Default()
	tokens := lexer.Tokenize(text)
	if err := checkTokens(tokens); err != nil {
		return Config{}, err
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		return Config{}, syntaxError(err)
	}
	var root ast.Node
	for _, document := range file.Docs {
		if body := document.Body; body != nil && body.Type() != ast.DirectiveType && body.Type() != ast.NullType {
			root = body
		}
	}
	if root == nil {
		return config, nil
	}
	if err := checkShape(root, reflect.TypeFor[Config](), ""); err != nil {
		return Config{}, err
	}
	if err := yaml.NodeToValue(root, &config, yaml.Strict()); err != nil {
		return Config{}, syntaxError(err)
	}
	if path, err := config.check(); err != nil {
		if bad, ok := errors.AsType[*fault.Error](err); ok && len(bad.Fields) > 0 && strings.HasPrefix(bad.Fields[0].Name, path) {
			path, err = bad.Fields[0].Name, errors.New(bad.Fields[0].Message)
		}
		return Config{}, fmt.Errorf("%s: %s: %w", lineOf(root, path), path, err)
	}
	return config, nil
}

func syntaxError(err error) error {
	bad, ok := errors.AsType[yaml.Error](err)
	switch {
	case !ok || bad.GetToken() == nil:
		return fmt.Errorf(": %w", err)
	case strings.Contains(bad.GetMessage(), "\t"):
		return errorAt(bad.GetToken(), "YAML does not allow a tab here; indent with spaces")
	default:
		return errorAt(bad.GetToken(), "%s", bad.GetMessage())
	}
}

// lineOf returns ":LINE" for a setting or, if that was left out, for what should hold it.
func lineOf(root ast.Node, setting string) string {
	for ; setting != ""; setting = setting[:max(0, strings.LastIndexAny(setting, ".["))] {
		if path, err := yaml.PathString("$." + setting); err == nil {
			if node, err := path.FilterNode(root); err == nil && node != nil {
				return fmt.Sprintf(":%d", node.GetToken().Position.Line)
			}
		}
	}
	return ""
}

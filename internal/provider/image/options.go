package image

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/text"
)

const maxScriptBytes = 16 << 20

// BuildOptions describes an image to be built on another.
type BuildOptions struct {
	// Name is the new image's name, which must be free.
	Name string
	// From is the id or name of the base; the stock image if empty.
	From string
	// Refresh installs Debian's updates first.
	Refresh bool
	// Packages are Debian packages to install, each NAME or NAME=VERSION.
	Packages []string
	// Script is the path of a file to run as root after that; none if empty.
	Script string
}

// check names every bad option, and returns the script ready to run.
func (o BuildOptions) check() (script []byte, err error) {
	var bad fault.List
	checkName(&bad, o.Name)

	// apt-get would take a leading '-' for an option and a trailing one for a removal.
	validPackage := regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]*[a-z0-9+](=[0-9]([A-Za-z0-9.+~:-]*[A-Za-z0-9.+~])?)?$`)
	for _, p := range o.Packages {
		if !validPackage.MatchString(p) {
			bad.Add("package", "%q is not a Debian package name; give each as NAME or NAME=VERSION", p)
		}
	}

	if o.Script != "" {
		if script, err = readScript(o.Script); err != nil {
			bad.Add("script", "%v", err)
		}
	} else if len(o.Packages) == 0 && !o.Refresh {
		bad.Add("package", "there is nothing to add to the base image; give a package or a script")
	}
	return script, bad.Err()
}

func checkName(bad *fault.List, name string) {
	// These are the names that are also valid as part of an OCI repository's.
	validName := regexp.MustCompile(`^[a-z0-9]+([._-][a-z0-9]+)*$`)
	switch {
	case name == "":
		bad.Add("name", "the new image needs a name")
	case IsStock(name) || strings.HasPrefix(name, "ami-"):
		bad.Add("name", "%q is reserved, as are %q, %q and all names that start with \"ami-\"; choose another", name, DefaultName, SystemdName)
	case len(name) > 128 || !validName.MatchString(name):
		bad.Add("name", "%q is not valid; use up to 128 lower-case letters and digits, with single '.', '_' or '-' between them", name)
	}
}

func readScript(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	script, err := io.ReadAll(io.LimitReader(f, maxScriptBytes+1))
	if err := errors.Join(err, f.Close()); err != nil {
		return nil, err
	}
	if len(script) > maxScriptBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB; let a short script download the rest", path, maxScriptBytes>>20)
	}

	script = text.Decode(script)
	hasShebang := bytes.HasPrefix(script, []byte("#!"))
	switch isBinary := bytes.IndexByte(script, 0) >= 0; {
	case len(bytes.TrimSpace(script)) == 0:
		return nil, fmt.Errorf("%s is empty", path)
	case isBinary && hasShebang:
		return script, nil // a self-extracting installer, whose payload must not change
	case isBinary:
		return nil, fmt.Errorf("%s is not text; give a shell script", path)
	}
	return bytes.ReplaceAll(script, []byte("\r\n"), []byte("\n")), nil
}

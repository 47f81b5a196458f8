package amazon

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

// placeShims puts a stand-in where Amazon Linux has the program, so that a full
// path works too, and one that wraps the image's own program ahead of it in PATH.
func (d disk) placeShims(hasSystemd bool) error {
	paths := []string{"/usr/local/bin/sysctl", "/usr/local/bin/modprobe", "/usr/local/bin/timedatectl"}
	if !hasSystemd {
		paths = append(paths, "/usr/local/bin/systemctl")
	}
	if d.has("/usr/bin/apt-get") {
		paths = append(paths, "/usr/bin/yum", "/usr/bin/dnf", "/usr/bin/amazon-linux-extras", "/usr/bin/rpm")
	}
	if d.has(metadataScript) {
		paths = append(paths, "/usr/local/bin/ec2-metadata", "/opt/aws/bin/ec2-metadata")
	}
	var errs []error
	for _, path := range paths {
		errs = append(errs, d.write(path, 0o755, "#!/bin/sh\nexec "+nodepath.Binary+" agent shim "+filepath.Base(path)+" \"$@\"\n"))
	}
	return errors.Join(errs...)
}

// shim is one run of a command, with all that it touches.
type shim struct {
	name   string
	disk   disk
	isRoot bool
	stdin  io.Reader
	stdout io.Writer
	tell   func(format string, args ...any)
	// run runs a program of the image's, with its output going to stdout.
	run func(stdout io.Writer, args ...string) error
}

// exitStatus ends a shim that has said all that there is to say.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprint("exit status ", int(e)) }

// Main runs `muster agent shim ARGS...`, as a process of its own.
func Main(args []string) error {
	if len(args) == 0 {
		return errors.New("usage: muster agent shim COMMAND [ARGUMENTS]")
	}
	s := shim{name: args[0], disk: "/", isRoot: os.Geteuid() == 0, stdin: os.Stdin, stdout: os.Stdout, tell: notice.Tell, run: runProgram}
	err := s.main(args[1:])
	if status, isStatus := err.(exitStatus); isStatus { //nolint:errorlint // a wrapped one has words to show
		os.Exit(int(status))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

func (s shim) main(args []string) error {
	switch s.name {
	case "yum", "dnf":
		return s.yum(args)
	case "amazon-linux-extras":
		return s.extras(args)
	case "rpm":
		return s.rpm(args)
	case "sysctl":
		return s.sysctl(args)
	case "modprobe":
		return s.modprobe(args)
	case "systemctl":
		return s.systemctl(args)
	case "timedatectl":
		return s.timedatectl(args)
	case "ec2-metadata":
		return s.ec2Metadata(args)
	}
	return errors.New("there is no such shim")
}

func runProgram(stdout io.Writer, args ...string) error {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, stdout, os.Stderr
	cmd.Env = append([]string{"DEBIAN_FRONTEND=noninteractive"}, os.Environ()...)
	err := cmd.Run()
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			return exitStatus(128 + int(status.Signal()))
		}
		return exitStatus(exit.ExitCode())
	}
	return err
}

// passOn leaves a command to the program that the shim hides.
func (s shim) passOn(args []string) error {
	dir := s.disk.find(s.name, "/usr/sbin", "/usr/bin", "/sbin", "/bin")
	if dir == "" {
		return errors.New("the image lacks this program; add it with `muster image build --package`")
	}
	return s.run(s.stdout, append([]string{dir + "/" + s.name}, args...)...)
}

func (s shim) say(format string, args ...any) {
	_, _ = fmt.Fprintf(s.stdout, format+"\n", args...) // `| grep -q` stops reading early
}

// arguments is a command line whose options may stand anywhere, as with getopt.
type arguments struct {
	// options has each short option by itself, and each long one without its value.
	options []string
	// values has those of the options that are listed as taking one.
	values []string
	words  []string
}

// parse is given the list of the options that take a value.
func parse(args []string, takeValue string) arguments {
	var a arguments
	for i := 0; i < len(args); i++ {
		arg, valueFollows := args[i], false
		switch {
		case arg == "--":
			a.words = append(a.words, args[i+1:]...)
			return a
		case strings.HasPrefix(arg, "--"):
			name, value, hasValue := strings.Cut(arg, "=")
			a.options, valueFollows = append(a.options, name), !hasValue && among(name, takeValue)
			if hasValue && among(name, takeValue) {
				a.values = append(a.values, value)
			}
		case len(arg) > 1 && arg[0] == '-':
			for at := 1; at < len(arg); at++ {
				name := "-" + arg[at:at+1]
				a.options = append(a.options, name)
				if among(name, takeValue) {
					valueFollows = at == len(arg)-1
					if !valueFollows {
						a.values = append(a.values, arg[at+1:])
					}
					break
				}
			}
		default:
			a.words = append(a.words, arg)
		}
		if valueFollows && i+1 < len(args) {
			i++
			a.values = append(a.values, args[i])
		}
	}
	return a
}

// has reports whether any of a list of options was given.
func (a arguments) has(options string) bool {
	return slices.ContainsFunc(a.options, func(option string) bool { return among(option, options) })
}

// besides returns the options given that are not in a list.
func (a arguments) besides(options string) []string {
	return slices.DeleteFunc(slices.Clone(a.options), func(option string) bool { return among(option, options) })
}

// verb splits off the first word.
func (a arguments) verb() (string, []string) {
	if len(a.words) == 0 {
		return "", nil
	}
	return a.words[0], a.words[1:]
}

// among reports whether a word is in a list that white space divides.
func among(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

package image

import (
	"cmp"
	"context"
	_ "embed" // the scripts
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

var (
	//go:embed adapt/inspect.sh
	inspectScript string
	//go:embed adapt/adapt.sh
	adaptScript string
)

// An image's own programs run those scripts, so their time and output are bounded.
const (
	adaptTimeout   = 2 * time.Minute
	maxScriptReply = 1 << 20
)

// adapt checks that an image can be a node and makes it one. It returns its version of Slurm.
func adapt(ctx context.Context, c *container, config oci.ImageConfig, bootSystemd bool) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, adaptTimeout)
	defer cancel()
	env := readEnvironment(config.Env)

	c.job.report("Checking what the image has")
	c.env = append(env.only("LD_LIBRARY_PATH"), "MARKER="+nodepath.SystemdMarker)
	var output reply
	err := c.run(ctx, "inspecting the image", &output, append([]string{"/bin/sh", "-c", inspectScript, "sh"}, env.path()...)...)
	found := parseFacts(output.text.String())
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "", fmt.Errorf("the image's sh or `slurmd -V` did not finish in %s; try them in a container", adaptTimeout)
	case err != nil && !found.has["sh"]:
		return "", fmt.Errorf("a node needs /bin/sh, bash and Slurm, so start from a Linux distribution's image: %w", err)
	case err != nil:
		return "", err
	}

	slurm, v := found.judge(bootSystemd)
	if len(config.Entrypoint) > 0 {
		v.notice("The image's ENTRYPOINT is not run. Move what it does into user data or a lifecycle script.")
	}
	if len(env.dropped) > 0 {
		v.notice("The image's variables %.200q are not set on nodes. Set them in a job if it needs them.", strings.Join(env.dropped, ", "))
	}
	for _, text := range v.notices {
		c.job.report("Notice: %s", text)
	}
	if len(v.refusals) > 0 {
		return "", errors.New("the image cannot be a node:\n  - " + strings.Join(v.refusals, "\n  - "))
	}

	marker := ""
	if bootSystemd {
		marker = nodepath.SystemdMarker
	}
	c.env = append(env.only("LD_LIBRARY_PATH"), "MARKER="+marker, "PROFILE="+env.profile(),
		"SLURMD="+slurm.slurmd, "COMMANDS="+slurm.commands, "CONFIG="+cmp.Or(slurm.config, "/etc/slurm"))
	output.text.Reset()
	if err := c.run(ctx, "adapting the image", &output, "/bin/sh", "-euc", adaptScript); err != nil {
		return "", err
	}
	for line := range strings.Lines(output.text.String()) {
		if file, ok := strings.CutPrefix(strings.TrimSpace(line), "moved "); ok {
			c.job.report("Notice: %.200q was given the ending .imported, as nodes get that file from their cluster.", file)
		}
	}
	return slurm.version, nil
}

// reply is a script's output.
type reply struct{ text strings.Builder }

func (r *reply) Write(p []byte) (int, error) {
	if r.text.Len()+len(p) > maxScriptReply {
		return 0, errors.New("too much output")
	}
	return r.text.Write(p)
}

// environment is the variables that an image sets.
type environment struct {
	names   []string
	values  map[string]string
	dropped []string
}

func readEnvironment(pairs []string) environment {
	// These belong to a session, or would point Slurm away from its cluster.
	reserved := []string{"HOME", "HOSTNAME", "LOGNAME", "SHELL", "USER", "SLURM_CONF", "SLURM_CONF_SERVER"}
	valid := regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	env := environment{values: map[string]string{}}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		if slices.Contains(reserved, name) || !valid.MatchString(name) || strings.ContainsRune(value, 0) {
			env.dropped = append(env.dropped, name)
			continue
		}
		if _, seen := env.values[name]; !seen {
			env.names = append(env.names, name)
		}
		env.values[name] = value
	}
	return env
}

func (e environment) only(name string) []string {
	if e.values[name] == "" {
		return nil
	}
	return []string{name + "=" + e.values[name]}
}

// path returns the folders that the image adds to the system's.
func (e environment) path() []string {
	return slices.DeleteFunc(strings.Split(e.values["PATH"], ":"), func(dir string) bool {
		return !strings.HasPrefix(dir, "/") || slices.Contains(strings.Split(systemPath, ":"), dir)
	})
}

// profile returns a script that gives a login shell the variables.
func (e environment) profile() string {
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
	var script strings.Builder
	for _, name := range e.names {
		if name != "PATH" {
			fmt.Fprintf(&script, "export %s=%s\n", name, quote(e.values[name]))
		} else if dirs := e.path(); len(dirs) > 0 {
			fmt.Fprintf(&script, "export PATH=%s:\"$PATH\"\n", quote(strings.Join(dirs, ":")))
		}
	}
	return script.String()
}

package image

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

const (
	mirrorVariable         = "MUSTER_DEBIAN_MIRROR"
	defaultMirror          = "http://deb.debian.org/debian"
	securityMirrorVariable = "MUSTER_DEBIAN_SECURITY_MIRROR"
	defaultSecurityMirror  = "http://deb.debian.org/debian-security"
)

// debianArchive is one of Debian's two archives.
type debianArchive struct {
	// label is how its Release files name it.
	label              string
	variable, fallback string
}

var (
	mainArchive     = debianArchive{"Debian", mirrorVariable, defaultMirror}
	securityArchive = debianArchive{"Debian-Security", securityMirrorVariable, defaultSecurityMirror}
)

// mirror returns the one that the user names, else the host's, else Debian's.
func (a debianArchive) mirror(ctx context.Context) (*url.URL, error) {
	if value := os.Getenv(a.variable); value != "" {
		mirror, ok := parseMirror(value)
		if !ok {
			return nil, fault.Invalid(a.variable, "must be an http or https URL, such as %s", a.fallback)
		}
		return mirror, nil
	}
	return a.chooseMirror(askApt(ctx, "apt-get", "indextargets", "--format", "$(ORIGIN)|$(LABEL)|$(REPO_URI)")), nil
}

// chooseMirror finds the archive among lines of origin|label|URL.
func (a debianArchive) chooseMirror(targets string) *url.URL {
	for line := range strings.Lines(targets) {
		if address, ok := strings.CutPrefix(strings.TrimSpace(line), "Debian|"+a.label+"|"); ok {
			if mirror, ok := parseMirror(address); ok {
				return mirror
			}
		}
	}
	mirror, _ := parseMirror(a.fallback)
	return mirror
}

func withoutPassword(mirror *url.URL) string {
	public := *mirror
	public.User = nil
	return public.String()
}

func parseMirror(address string) (*url.URL, bool) {
	u, err := url.Parse(strings.TrimRight(address, "/"))
	ok := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && !strings.ContainsAny(address, " \t#")
	return u, ok
}

// hostAptSettings returns, as an apt.conf, what a build needs of the host's.
func hostAptSettings(ctx context.Context) []byte {
	return []byte(carriedAptSettings(askApt(ctx, "apt-config", "dump")))
}

// carriedAptSettings keeps the lines of `apt-config dump` that say how to reach
// a mirror. It drops all that name the host's files or weaken signature checks.
func carriedAptSettings(dump string) string {
	carried := regexp.MustCompile(`(?i)^Acquire::(Check-Valid-Until|Check-Date|ForceIPv[46]|https?::(Proxy(::\S+)?|Timeout)) "`)
	settings := "Acquire::Retries \"3\";\nAcquire::Languages \"none\";\n"
	for line := range strings.Lines(dump) {
		if carried.MatchString(line) {
			settings += line
		}
	}
	return settings
}

// askApt returns a command's output, or "" on a host where it does not work.
func askApt(ctx context.Context, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, program, args...).Output()
	if err != nil {
		return ""
	}
	return string(out)
}

func proxyEnvironment() []string {
	var env []string
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

package amazon

import (
	"errors"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/imds"
)

// metadataScript is the shell script of the package amazon-ec2-utils.
const metadataScript = "/usr/bin/ec2-metadata"

// ec2Metadata runs the image's script against the loopback address. EC2's own
// address is not the node's in a Pod without NET_ADMIN, where the machine's service could answer.
func (s shim) ec2Metadata(args []string) error {
	text, err := os.ReadFile(s.disk.at(metadataScript))
	if err != nil {
		return err
	}
	script := string(text)
	if !strings.HasPrefix(script, "#!") || !strings.Contains(script, imds.LinkLocal) {
		return errors.New(metadataScript + " is not the script of amazon-ec2-utils; to run it anyway, give its full path")
	}
	script = withRegion(strings.ReplaceAll(script, imds.LinkLocal, imds.Loopback))
	return s.run(s.stdout, append([]string{"bash", "-c", script, s.name}, args...)...)
}

// withRegion adds the option -R, --region, which Amazon Linux 2023's script has and Debian 13's lacks.
// A script that is laid out in another way is left as it is.
func withRegion(script string) string {
	if strings.Contains(script, "--region") {
		return script
	}
	changed := script
	for _, add := range []struct{ after, text string }{
		{"\nshortopts=", "R"},
		{"\nlongopts=(", "region "},
		{`case "$action" in`, "\n-R | --region) print_normal_metric region meta-data/placement/region ;;"},
	} {
		if !strings.Contains(changed, add.after) {
			return script
		}
		changed = strings.Replace(changed, add.after, add.after+add.text, 1)
	}
	return changed
}

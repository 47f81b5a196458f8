package amazon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/imds"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Env is what points AWS's clients at Muster, as NAME=VALUE. It holds no secret
// and is the same on all of a cluster's instances, so a job may carry it from
// one to another: a client gets its key from the metadata service where it runs.
func Env(boot link.Boot) []string {
	return []string{
		"AWS_REGION=" + boot.Region,
		"AWS_DEFAULT_REGION=" + boot.Region, // the only one that boto3 reads
		"AWS_ENDPOINT_URL=" + boot.Endpoint,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=http://" + imds.Loopback + "/",
	}
}

// placeEnv gives Env to what the agent does not start: PAM's sessions, sudo's
// commands and login shells.
func (d disk) placeEnv(boot link.Boot) error {
	const environment = "/etc/environment"
	old, err := os.ReadFile(d.at(environment))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var missing, profile string
	for _, variable := range Env(boot) {
		name, value, _ := strings.Cut(variable, "=")
		if !strings.Contains("\n"+string(old), "\n"+name+"=") {
			missing += variable + "\n"
		}
		profile += fmt.Sprintf("export %[1]s=\"${%[1]s-%[2]s}\"\n", name, value)
	}
	if missing != "" { // in front, since the last line may lack its end
		if err := os.WriteFile(d.at(environment), []byte(missing+string(old)), 0o644); err != nil {
			return err
		}
	}
	return errors.Join(
		d.write("/etc/profile.d/00-muster-aws.sh", 0o644, profile),
		d.write("/etc/sudoers.d/muster-aws", 0o440, "Defaults env_file="+environment+"\n"),
	)
}

package stockscripts

import (
	"crypto/sha256"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestEveryScriptHasItsChecksumAndName(t *testing.T) {
	objects := Objects()
	for name := range bodies() {
		for _, version := range versions {
			key := keyPrefix + name + version
			if sum := fmt.Sprintf("%x ", sha256.Sum256(objects[key])); !strings.HasPrefix(string(objects[key+".sha256"]), sum) {
				t.Errorf("%s.sha256 is %q, want %s", key, objects[key+".sha256"], sum)
			}
			for _, bucket := range []string{"s3://aws-pcs-repo-eu-west-1/", "https://aws-pcs-repo-eu-west-1.s3.amazonaws.com/"} {
				if got := Name(bucket + key); got != name {
					t.Errorf("Name(%s) = %q", bucket+key, got)
				}
			}
		}
	}
}

// Each of these ends before its script changes anything. The end-to-end tests run them on nodes.
func TestBadArgumentsAreNamed(t *testing.T) {
	for _, test := range []struct {
		name string
		args []string
		want string
	}{
		{"mount-efs", []string{"--mount-point", "/a"}, "--file-system-id is required"},
		{"mount-efs", []string{"--file-system-id fs-1"}, "an argument of its own"},
		{"mount-efs", []string{"--file-system-id", "--mount-point", "/a"}, "--file-system-id needs a value"},
		{"mount-efs", []string{"--file-system-id", "fs-1", "--mount-point", "a"}, "must be an absolute path"},
		{"mount-efs", []string{"--$(echo x)", "1"}, "unknown argument '--$(echo x)'"},
		{"configure-efs-homes", []string{"--efs-id", "$(echo x)"}, "not '$(echo x)'"},
		{"configure-efs-homes", []string{"--efs-id", "fs-1", "--options", "tls, iam"}, "no spaces"},
		{"mount-fsx-lustre", []string{"--fsx-dns-name", "fs-1.fsx", "--mount-name", "/a", "--mount-point", "/a"}, "MountName"},
		{"configure-cloudwatch-logs", nil, "--log-group-name is required"},
	} {
		cmd := exec.Command("bash", append([]string{"-s", "--"}, test.args...)...)
		// With no PATH, a script that got further could run nothing.
		cmd.Env, cmd.Stdin = []string{"PATH=/nowhere"}, strings.NewReader(string(Objects()[keyPrefix+test.name+versions[0]]))
		if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), test.want) {
			t.Errorf("%s %q: got %v and %q, want %q", test.name, test.args, err, output, test.want)
		}
	}
}

package config

import (
	"strings"
	"testing"
)

func TestMistakesUnderHostAreNamed(t *testing.T) {
	for setting, want := range map[string]string{
		"ssh: [{listen: '0.0.0.0:22'}]":                                                 "host.ssh[0]: needs the name",
		"ssh: [{cluster: a, listen: ':2222'}]":                                          "host.ssh[0].listen: must be an address and a port",
		"ssh: [{cluster: a, listen: '0.0.0.0:22'}, {cluster: b, listen: '0.0.0.0:22'}]": "host.ssh[1].listen: 0.0.0.0:22 is given twice",
		"accounts: {sudoGroup: admins}":                                                 "host.accounts: needs a group",
		"accounts: {group: hpc, refresh: 1ms}":                                          "host.accounts.refresh: must be a time of 1s",
		"home: ~/homes":                                                                 "host.home: must be an absolute path",
		"gpus: [gpu0]":                                                                  "host.gpus[0]: must be a CDI device's full name",
		"gpus: [nvidia.com/gpu=all]":                                                    "host.gpus[0]: would count as one GPU",
		"gpus: [a.com/gpu=0, a.com/gpu=0]":                                              "host.gpus[1]: a.com/gpu=0 is given twice",
		"loginMachines: [169.254.0.9]":                                                  "host.loginMachines[0]: must be another machine's",
		"loginMachines: ['192.0.2.1 accept; # other']":                                  "host.loginMachines[0]: must be another machine's",
	} {
		if _, err := parse("host:\n  " + setting + "\n"); err == nil || !strings.Contains(err.Error(), ":2: "+want) {
			t.Errorf("%s: got %v, want %q", setting, err, want)
		}
	}
}

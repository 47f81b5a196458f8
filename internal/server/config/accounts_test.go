package config

import (
	"fmt"
	"strings"
	"testing"
)

const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

func TestAccounts(t *testing.T) {
	config, err := parse(`
groups:
- {name: lab, gid: 3000}
users:
- {name: ada, uid: 2001, groups: [lab, wheel, dan], sshKeys: ["` + publicKey + `\n"]}
- {name: bob, uid: 2002, group: lab, shell: /bin/sh}
- {name: cat, uid: 2003, gid: 3000}
- {name: dan, uid: 2004, gid: 4000}
- {name: ec2-user, uid: 1000, groups: [lab]}`)
	want := "{[{ada 2001 2001 /bin/bash [lab wheel dan] [" + publicKey + "]  []} {bob 2002 3000 /bin/sh [] []  []} {cat 2003 3000 /bin/bash [] []  []}" +
		" {dan 2004 4000 /bin/bash [] []  []} {ec2-user 1000 1000 /bin/bash [lab] []  []}] [{lab 3000} {ada 2001} {dan 4000}]}"
	if got := fmt.Sprint(config.Accounts()); err != nil || got != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestMistakesInAccountsNameTheirLine(t *testing.T) {
	const top = "groups:\n- {name: lab, gid: 3000}\nusers:\n- {name: ada, uid: 2001}\n"
	for user, want := range map[string]string{
		"uid: 2002":                     ":5: users[1]: the user needs a name",
		"name: bob":                     ":5: users[1]: the user bob needs an id",
		"name: bob|uid: 500":            ":6: users[1].uid: the user bob needs an id from 1001",
		"name: bob|uid: 100000000":      ":6: users[1].uid: the user bob needs an id from 1001",
		"name: bob|uid: 1000":           ":6: users[1].uid: 1000 is the id of the user ec2-user",
		"name: bob|uid: 2001":           ":6: users[1].uid: 2001 is the id of the user ada",
		"name: bob|uid: many":           ":6: users[1].uid: must be a whole number",
		"name: ada|uid: 2002":           ":5: users[1].name: there is a user ada already",
		"name: slurm|uid: 2002":         ":5: users[1].name: the image has its own user slurm",
		"name: 'a:0'|uid: 2002":         `:5: users[1].name: "a:0" must be`,
		"name: ec2-user|uid: 2002":      ":5: users[1]: ec2-user is the image's",
		"name: bob|uid: 3000":           "3000 is the id of the group lab",
		"name: lab|uid: 2002":           "there is a group lab already",
		"name: bob|uid: 2002|gid: 0":    ":7: users[1].gid:",
		"name: bob|uid: 2002|group: x":  `:7: users[1].group: there is no group "x"`,
		"name: bob|uid: 2002|shell: sh": ":7: users[1].shell: must be a program's full path",
		"name: bob|uid: 2002|home: /x":  ":7: users[1].home is not a setting",

		"name: bob|uid: 2002|group: lab|gid: 3000":                    ":8: users[1].gid: gid and group both",
		"name: bob|uid: 2002|groups:|- lab|- labs":                    `:9: users[1].groups[1]: there is no group "labs"`,
		"name: bob|uid: 2002|sshKeys: [~/.ssh/id.pub]":                ":7: users[1].sshKeys[0]: must be one public key",
		"name: bob|uid: 2002|sshKeys: [\"x\\n" + publicKey + "\\n\"]": ":7: users[1].sshKeys[0]: must be one public key",
	} {
		if _, err := parse(top + "- " + strings.ReplaceAll(user, "|", "\n  ")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", user, err, want)
		}
	}
}

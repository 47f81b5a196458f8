package cloudinit

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/users"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
	"github.com/muster-hpc/muster/internal/protocol/userdata"
)

const sudoersPath = "/etc/sudoers.d/90-cloud-init-users"

// addUsers goes on after a failure, so that one bad user does not lock out the rest.
func addUsers(c userdata.CloudConfig) error {
	errs := []error{users.Authorise(unixuser.Default, c.SSHKeys)}
	for _, g := range c.Groups {
		errs = append(errs, addGroup(g.Name))
	}
	for _, u := range c.Users {
		if err := addUser(u); err != nil {
			errs = append(errs, fmt.Errorf("user %s: %w", u.Name, err))
		}
	}
	for _, g := range c.Groups {
		for _, member := range g.Members {
			errs = append(errs, run("usermod", "--append", "--groups", g.Name, member))
		}
	}
	return errors.Join(errs...)
}

func addGroup(name string) error {
	if _, _, err := users.Owner("", name); err == nil {
		return nil
	}
	return run("groupadd", name)
}

func addUser(u userdata.User) error {
	if _, err := users.LookUp(u.Name); err != nil {
		if err := createUser(u); err != nil {
			return err
		}
		fmt.Println("made the user", u.Name)
	} else if len(u.Options) > 0 {
		fmt.Printf("the user %s exists, so these have no effect: %s\n", u.Name, strings.Join(u.Options, " "))
	}
	return errors.Join(users.Authorise(u.Name, u.SSHKeys), allowSudo(u))
}

func createUser(u userdata.User) error {
	for _, name := range u.Groups {
		if !u.GroupsMustExist {
			if err := addGroup(name); err != nil {
				return err
			}
		}
	}
	// useradd would race with the other nodes that share /home.
	if err := run("useradd", append(u.Options, "--no-create-home", u.Name)...); err != nil || u.NoHome {
		return err
	}
	return users.MakeHome(u.Name)
}

func allowSudo(u userdata.User) error {
	if len(u.SudoRules) == 0 {
		return nil
	}
	out, err := os.OpenFile(sudoersPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o440)
	if err != nil {
		return err
	}
	_, err = out.WriteString(u.Name + " " + strings.Join(u.SudoRules, "\n"+u.Name+" ") + "\n")
	return errors.Join(err, out.Close())
}

package hostusers

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// directory is the host's knowledge of its people.
type directory interface {
	// lookUp returns the lines that a database has for keys, or with none, all that it will list.
	lookUp(ctx context.Context, database string, keys ...string) ([]string, error)
	// authorisedKeys returns the start of the person's own file, or "" if they cannot read one.
	authorisedKeys(ctx context.Context, p person) (string, error)
}

// system asks getent, since a binary without cgo cannot load the modules of LDAP and SSSD.
type system struct{}

const (
	lookUpTimeout   = 30 * time.Second
	keysTimeout     = 5 * time.Second
	maxKeyFileBytes = 16 << 10
)

func (system) lookUp(ctx context.Context, database string, keys ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	const someKeyUnknown = 2
	out, err := output(exec.CommandContext(ctx, "getent", append([]string{"--", database}, keys...)...), someKeyUnknown)
	if err != nil {
		return nil, fmt.Errorf("getent %s: %w", database, errors.Join(ctx.Err(), err))
	}
	return strings.FieldsFunc(out, func(r rune) bool { return r == '\n' }), nil
}

// authorisedKeys reads as the person. Root may be squashed there, and a link
// must lead to nothing that they could not read themselves.
func (system) authorisedKeys(ctx context.Context, p person) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, keysTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "head", "-c", strconv.Itoa(maxKeyFileBytes), "--", filepath.Join(p.Home, ".ssh/authorized_keys"))
	credential := &syscall.Credential{Uid: p.UID, Gid: p.GID}
	for _, group := range p.Groups {
		credential.Groups = append(credential.Groups, group.GID)
	}
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Credential: credential}
	const unreadable = 1
	return output(cmd, unreadable)
}

// output takes one exit status besides 0 for success.
func output(cmd *exec.Cmd, harmless int) (string, error) {
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == harmless {
		err = nil
	}
	return string(out), err
}

package slurm

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// keyringPath takes the place of keyPath where it exists. It can hold several
// keys, which is what lets the machines of a busy cluster change theirs one by one.
const keyringPath = configDir + "/slurm.jwks"

// keyringFile has a daemon sign with the first key, and accept any. Daemons
// that have only keyPath get on with it if they have that first key.
func keyringFile(keys [][]byte) link.File {
	type entry struct {
		Algorithm string `json:"alg"`
		Type      string `json:"kty"`
		ID        string `json:"kid"`
		Key       string `json:"k"`
		Use       string `json:"use,omitempty"`
	}
	var ring struct {
		Keys []entry `json:"keys"`
	}
	for _, key := range keys {
		sum := sha256.Sum256(key)
		ring.Keys = append(ring.Keys, entry{"HS256", "oct", hex.EncodeToString(sum[:8]), base64.RawURLEncoding.EncodeToString(key), ""})
	}
	ring.Keys[0].Use = "default"
	text, _ := json.Marshal(ring) // strings always marshal
	return link.File{Path: keyringPath, Mode: 0o600, Content: text}
}

// JoiningKeyring is for a daemon that starts before a rotation has switched to the
// next key. A step that failed may have left some daemons signing with that
// already, but all still accept the present one, so this gets on with each.
func JoiningKeyring(key, next []byte) link.File { return keyringFile([][]byte{key, next}) }

// These bound how long an instance that is frozen holds up its cluster's scaling.
const (
	keyWriteTimeout  = 5 * time.Second
	keyRereadTimeout = 30 * time.Second
)

// UseKeys returns when the daemons of the controller and of the other machines,
// which are given by name, all sign with the first key and accept any of them.
// Jobs run on meanwhile, provided that every daemon accepted the first already.
func (c *Controller) UseKeys(ctx context.Context, config Config, others map[string]Machine, keys ...[]byte) error {
	ctx, cancel := context.WithTimeout(ctx, 2*startTimeout)
	defer cancel()
	ring := keyringFile(keys)
	// An instance that is away is found out here, before any daemon is disturbed.
	writing, stop := context.WithTimeout(ctx, keyWriteTimeout)
	defer stop()
	if err := onEach(others, func(m Machine) error { return m.Write(writing, ring) }); err != nil {
		return err
	}
	if err := c.machine.Write(ctx, ring); err != nil {
		return err
	}
	if config.Host.Accounting { // slurmdbd reads keys only as it starts
		if err := errors.Join(c.stop(ctx, accountingDaemon), c.machine.Keep(ctx, accountingDaemon)); err != nil {
			return err
		}
		waiting, cancel := context.WithTimeout(ctx, rejoinTimeout)
		defer cancel()
		_ = c.await(waiting, accountingDaemon, portIsOpen(AccountingPort)) // whenever it does start, it reads them
	}
	reread := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, keyRereadTimeout)
		defer cancel()
		reread <- onEach(others, func(m Machine) error { return m.Do(ctx, link.Request{Reread: keyringPath}, io.Discard) })
	}()
	// slurmctld tells every slurmd and sackd to read its files again too.
	return errors.Join(c.Reconfigure(ctx), <-reread)
}

// onEach acts on all machines at once. Its error names the first few that failed.
func onEach(machines map[string]Machine, act func(Machine) error) error {
	names := slices.Sorted(maps.Keys(machines))
	failures := make([]string, len(names))
	var acting sync.WaitGroup
	for i, name := range names {
		acting.Go(func() {
			if err := act(machines[name]); err != nil {
				failures[i] = fmt.Sprintf("%s: %v", name, err)
			}
		})
	}
	acting.Wait()
	if failures = slices.DeleteFunc(failures, func(s string) bool { return s == "" }); len(failures) > 0 {
		return errors.New(strings.Join(failures[:min(len(failures), 3)], "; "))
	}
	return nil
}

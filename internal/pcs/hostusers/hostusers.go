// Package hostusers is what clusters share with the machine that runs the server:
// its people's accounts, and the ports through which they log in.
package hostusers

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Settings are the operator's.
type Settings struct {
	// Declared are the accounts of muster.yaml.
	Declared link.Accounts
	// Group is the host's group whose members have accounts too, or "".
	Group string
	// SudoGroup is the host's group whose members, among those, have sudo, or "".
	SudoGroup string
	Refresh   time.Duration
	// Home is the host's directory that instances have as /home, or "".
	Home  string
	Ports []Port
}

// record is in the store, so that a backup has it.
type record struct {
	// Seed is what host keys are derived from.
	Seed []byte `json:"seed"`
	// People were the members of Group when it could last be read.
	Group  string   `json:"group,omitempty"`
	People []person `json:"people,omitempty"`
	// SudoGroup is the group that gave them sudo.
	SudoGroup string `json:"sudoGroup,omitempty"`
}

const recordID = "site"

var records = store.Table[record]{Name: "site", Key: func(*record) store.Key { return store.Key{ID: recordID} }}

// Site follows the host. A nil Site has no accounts and no ports.
type Site struct {
	settings Settings
	db       *store.DB
	host     directory
	log      *slog.Logger
	// record belongs to refresh, but for its Seed, which never changes.
	record record

	mu      sync.Mutex
	roster  Roster
	changed chan struct{}
	notices []string
}

// Roster is the accounts that instances are to have.
type Roster struct {
	Accounts link.Accounts
	// Since is when they were settled. An instance launched later has them from its start.
	Since time.Time
	// Changed is closed when they are out of date.
	Changed <-chan struct{}
}

// Open reads the host's accounts. It fails if it cannot, unless an earlier server could.
func Open(ctx context.Context, db *store.DB, settings Settings, log *slog.Logger) (*Site, error) {
	return open(ctx, db, settings, system{}, log)
}

func open(ctx context.Context, db *store.DB, settings Settings, host directory, log *slog.Logger) (*Site, error) {
	stored, err := store.Write(ctx, db, func(tx *store.Tx) (*record, error) {
		stored, err := records.Get(tx, recordID)
		if stored != nil || err != nil {
			return stored, err
		}
		stored = &record{Seed: []byte(rand.Text())}
		return stored, records.Put(tx, stored)
	})
	if err != nil {
		return nil, err
	}
	s := &Site{settings: settings, db: db, host: host, log: log, record: *stored}
	if stored.Group != settings.Group {
		s.record.Group, s.record.People = "", nil
	}
	if stored.SudoGroup != settings.SudoGroup {
		for i := range s.record.People {
			s.record.People[i].Sudo = false
		}
	}
	if err := s.refresh(ctx); err != nil && s.record.Group != settings.Group {
		return nil, fmt.Errorf("host.accounts: %w", err)
	}
	return s, nil
}

// Run follows the host's group until the context ends.
func (s *Site) Run(ctx context.Context) error {
	for s.settings.Group != "" {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(s.settings.Refresh):
		}
		if err := s.refresh(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn("cannot read the host's accounts", "error", err)
		}
	}
	return nil
}

// refresh keeps the people that it knew if the host does not answer: a
// directory server that is down has not dismissed them.
func (s *Site) refresh(ctx context.Context) error {
	var people []person
	sudoers, err := readSudoers(ctx, s.host, s.settings)
	if err == nil {
		people, err = readPeople(ctx, s.host, s.settings, sudoers, s.record.People)
	}
	if err == nil && (s.record.Group != s.settings.Group || s.record.SudoGroup != s.settings.SudoGroup || !reflect.DeepEqual(people, s.record.People)) {
		s.record.Group, s.record.SudoGroup, s.record.People = s.settings.Group, s.settings.SudoGroup, people
		err = s.db.Update(ctx, func(tx *store.Tx) error { return records.Put(tx, &s.record) })
	}
	accounts, notices := merge(s.settings, s.record.People)
	if err != nil {
		notices = append(notices, fmt.Sprintf("The host's accounts are as they were last read: %v.", err))
	} else if sudoers == nil && s.settings.Group != "" && s.settings.SudoGroup != "" {
		notices = append(notices, fmt.Sprintf("No host account has sudo, as `getent group` knows no group %q; correct host.accounts.sudoGroup.", s.settings.SudoGroup))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.notices = notices
	if s.changed == nil || !reflect.DeepEqual(accounts, s.roster.Accounts) {
		if s.changed != nil {
			close(s.changed)
		}
		s.changed = make(chan struct{})
		s.roster = Roster{Accounts: accounts, Since: time.Now(), Changed: s.changed}
	}
	return err
}

// Roster returns the present accounts.
func (s *Site) Roster() Roster {
	if s == nil {
		return Roster{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.roster
}

// Notices returns what a cluster's operator should know. Local says whether the
// cluster's instances are on the host.
func (s *Site) Notices(region, cluster string, local bool) (notices []string) {
	for _, port := range s.Ports(region, cluster) {
		if !local {
			notices = append(notices, fmt.Sprintf("host.ssh has no effect: this cluster's provider cannot publish %s.", port.Listen))
		} else if fingerprint, err := s.fingerprint(port); err == nil {
			notices = append(notices, fmt.Sprintf("SSH is published at %s, with the ED25519 host key %s.", port.Listen, fingerprint))
		}
	}
	if !local && s.settings.Home != "" {
		notices = append(notices, "host.home has no effect: this cluster's nodes are not on the host.")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Concat(notices, s.notices)
}

package hostusers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

const maxPeople = 1000

// person is a member of the host's group, as the host describes them.
type person struct {
	Name  string `json:"name"`
	UID   uint32 `json:"uid"`
	GID   uint32 `json:"gid"`
	Home  string `json:"home"`
	Shell string `json:"shell"`
	// Groups include the primary one. A group that the host cannot name has no name.
	Groups  []link.Group `json:"groups,omitempty"`
	Keys    []string     `json:"keys,omitempty"`
	Sudo    bool         `json:"sudo,omitempty"`
	Expired bool         `json:"expired,omitempty"`
	// Unknown is true of a listed member for whom the host now gives no account.
	Unknown bool `json:"unknown,omitempty"`
}

type hostGroup struct {
	link.Group
	members []string
}

func (g hostGroup) has(p person) bool { return p.GID == g.GID || slices.Contains(g.members, p.Name) }

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil
}

func lookUpGroups(ctx context.Context, host directory, keys ...string) (groups []hostGroup, err error) {
	lines, err := host.lookUp(ctx, "group", keys...)
	for _, line := range lines {
		if fields := strings.Split(line, ":"); len(fields) == 4 {
			if gid, ok := parseID(fields[2]); ok {
				groups = append(groups, hostGroup{link.Group{Name: fields[0], GID: gid}, strings.FieldsFunc(fields[3], func(r rune) bool { return r == ',' })})
			}
		}
	}
	return groups, err
}

func lookUpGroup(ctx context.Context, host directory, name string) (hostGroup, error) {
	groups, err := lookUpGroups(ctx, host, name)
	if err != nil {
		return hostGroup{}, err
	}
	if len(groups) == 0 {
		return hostGroup{}, fmt.Errorf("`getent group` knows no group %q; correct the name, or mend the host's directory service", name)
	}
	return groups[0], nil
}

// lookUpUsers adds to found, in which the first account of a name stands, as on the host.
func lookUpUsers(ctx context.Context, host directory, found map[string]person, names ...string) error {
	lines, err := host.lookUp(ctx, "passwd", names...)
	for _, line := range lines {
		if fields := strings.Split(line, ":"); len(fields) == 7 {
			uid, uidOK := parseID(fields[2])
			gid, gidOK := parseID(fields[3])
			if _, known := found[fields[0]]; uidOK && gidOK && !known {
				found[fields[0]] = person{Name: fields[0], UID: uid, GID: gid, Home: fields[5], Shell: fields[6]}
			}
		}
	}
	return err
}

// readSudoers returns nil unless there is such a group. One that the host has
// deleted has no members, and must not hold up the news of who has left.
func readSudoers(ctx context.Context, host directory, settings Settings) (*hostGroup, error) {
	if settings.Group == "" || settings.SudoGroup == "" {
		return nil, nil
	}
	groups, err := lookUpGroups(ctx, host, settings.SudoGroup)
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	return &groups[0], nil
}

// readPeople returns the group's members by name. Before is what it last returned.
func readPeople(ctx context.Context, host directory, settings Settings, sudoers *hostGroup, before []person) ([]person, error) {
	if settings.Group == "" {
		return nil, nil
	}
	group, err := lookUpGroup(ctx, host, settings.Group)
	if err != nil {
		return nil, err
	}
	last := map[string]person{}
	for _, p := range before {
		last[p.Name] = p
	}
	found, err := readMembers(ctx, host, group)
	if err == nil && len(found) > 0 {
		err = readDetails(ctx, host, sudoers, found)
	}
	if err != nil {
		return nil, err
	}
	// getent gives the same answer for a deleted account and an unreachable one.
	for _, name := range group.members {
		if _, ok := found[name]; !ok {
			p := last[name]
			p.Name, p.Unknown = name, true
			found[name] = p
		}
	}
	people := slices.SortedFunc(maps.Values(found), func(a, b person) int { return strings.Compare(a.Name, b.Name) })
	readKeys(ctx, host, people, last)
	return people, ctx.Err()
}

// readMembers lists all accounts to find those whose primary group it is, and
// asks for the group's own list by name, as a directory server may list nobody.
func readMembers(ctx context.Context, host directory, group hostGroup) (map[string]person, error) {
	found := map[string]person{}
	if err := lookUpUsers(ctx, host, found); err != nil {
		return nil, err
	}
	maps.DeleteFunc(found, func(_ string, p person) bool { return !group.has(p) })
	unlisted := slices.DeleteFunc(slices.Clone(group.members), func(name string) bool { return found[name].Name != "" })
	if count := len(found) + len(unlisted); count > maxPeople {
		return nil, fmt.Errorf("the group %s has %d members, and the limit is %d; name a smaller group", group.Name, count, maxPeople)
	}
	if len(unlisted) == 0 {
		return found, nil
	}
	err := lookUpUsers(ctx, host, found, unlisted...)
	// getent takes a name of digits for an id, and so may answer with somebody else.
	maps.DeleteFunc(found, func(_ string, p person) bool { return !group.has(p) })
	return found, err
}

func readDetails(ctx context.Context, host directory, sudoers *hostGroup, found map[string]person) error {
	groups, err := readMemberships(ctx, host, found)
	if err != nil {
		return err
	}
	expired, err := readExpired(ctx, host, slices.Sorted(maps.Keys(found)))
	if err != nil {
		return err
	}
	for name, p := range found {
		p.Groups, p.Expired, p.Sudo = groups[name], expired[name], sudoers != nil && sudoers.has(p)
		found[name] = p
	}
	return nil
}

func readMemberships(ctx context.Context, host directory, found map[string]person) (map[string][]link.Group, error) {
	lines, err := host.lookUp(ctx, "initgroups", slices.Sorted(maps.Keys(found))...)
	if err != nil {
		return nil, err
	}
	gids := map[string][]uint32{}
	for name, p := range found {
		gids[name] = []uint32{p.GID}
	}
	for _, line := range lines {
		name, rest, _ := strings.Cut(line, " ")
		for field := range strings.FieldsSeq(rest) {
			if gid, ok := parseID(field); ok {
				gids[name] = append(gids[name], gid)
			}
		}
	}
	keys := map[string]bool{}
	for _, gid := range slices.Concat(slices.Collect(maps.Values(gids))...) {
		keys[fmt.Sprint(gid)] = true
	}
	groups, err := lookUpGroups(ctx, host, slices.Sorted(maps.Keys(keys))...)
	names := map[uint32]string{}
	for _, group := range groups {
		names[group.GID] = group.Name
	}
	memberships := map[string][]link.Group{}
	for name, list := range gids {
		slices.Sort(list)
		for _, gid := range slices.Compact(list) {
			memberships[name] = append(memberships[name], link.Group{Name: names[gid], GID: gid})
		}
	}
	return memberships, err
}

// readExpired finds the accounts that the host would refuse even with a key.
func readExpired(ctx context.Context, host directory, names []string) (map[string]bool, error) {
	const expiryColumn, secondsPerDay = 7, 24 * 60 * 60
	lines, err := host.lookUp(ctx, "shadow", names...)
	expired := map[string]bool{}
	for _, line := range lines {
		if fields := strings.Split(line, ":"); len(fields) > expiryColumn {
			day, set := parseID(fields[expiryColumn])
			expired[fields[0]] = set && int64(day) <= time.Now().Unix()/secondsPerDay
		}
	}
	return expired, err
}

// readKeys leaves a person the keys that they had if their home does not answer.
func readKeys(ctx context.Context, host directory, people []person, last map[string]person) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	var reading errgroup.Group
	reading.SetLimit(8)
	for i, p := range people {
		if p.Unknown || !idmap.Ordinary(p.UID) {
			continue
		}
		reading.Go(func() error {
			text, err := host.authorisedKeys(ctx, p)
			if people[i].Keys = keyLines(text); err != nil && last[p.Name].UID == p.UID {
				people[i].Keys = last[p.Name].Keys
			}
			return nil
		})
	}
	_ = reading.Wait() // no call returns an error
}

// keyLines passes on nothing but keys, as every user of a node can read the copy.
func keyLines(text string) (keys []string) {
	for line := range strings.Lines(text) {
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
			keys = append(keys, strings.TrimSpace(line))
		}
	}
	return keys
}

package userdata

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

// Group is an item of groups.
type Group struct {
	Name    string
	Members []string
}

// User is an item of users.
type User struct {
	Name string
	// Options are useradd's. As in cloud-init, they do nothing for a user who exists.
	Options []string
	// Groups are made first, unless they must exist already.
	Groups          []string
	GroupsMustExist bool
	NoHome          bool
	SudoRules       []string
	SSHKeys         []string
}

// useraddOption returns the option that a key of a user stands for, or "".
func useraddOption(key string) string {
	switch key {
	case "gecos":
		return "--comment"
	case "homedir":
		return "--home-dir"
	case "primary_group":
		return "--gid"
	case "uid", "shell", "expiredate", "inactive", "groups", "system", "no_user_group", "no_log_init":
		return "--" + strings.ReplaceAll(key, "_", "-")
	}
	return ""
}

// names takes a list, or text with commas.
func (r keyReader) names(v *value, what string) (all []string) {
	for _, text := range r.lines(v, what) {
		for name := range strings.SplitSeq(text, ",") {
			all = append(all, r.accountName(v, name, what))
		}
	}
	return all
}

func (r keyReader) accountName(v *value, name, what string) string {
	name = strings.TrimSpace(name)
	if !unixuser.ValidName(name) {
		r.refuse(v, "%q is no name for %s; use letters, digits, dots, - and _", name, what)
	}
	return name
}

func (r keyReader) groups(v *value) (all []Group) {
	for _, item := range append(slices.Clone(v.items), v) {
		if item.kind == scalar || item.kind == list && item != v {
			for _, name := range r.names(item, "a group") {
				all = append(all, Group{Name: name})
			}
		}
		for _, f := range item.fields {
			all = append(all, Group{r.accountName(item, f.key, "a group"), r.names(f.value, "a member")})
		}
	}
	return all
}

func (r keyReader) users(v *value) (all []User) {
	items := v.items
	if v.kind == scalar {
		items = []*value{v}
	}
	for _, f := range v.fields { // names, each with its settings or a truth
		if f.value.kind == mapping {
			all = append(all, r.user(r.accountName(v, f.key, "a user"), f.value))
		} else if r.truth(f.value, f.key) {
			all = append(all, User{Name: r.accountName(v, f.key, "a user")})
		}
	}
	for _, item := range items {
		if item.kind == mapping {
			all = append(all, r.user("default", item))
			continue
		}
		for _, name := range r.names(item, "a user") {
			all = append(all, User{Name: name})
		}
	}
	for i := range all {
		if all[i].Name == "default" {
			all[i].Name = unixuser.Default
		}
	}
	return all
}

func (r keyReader) user(name string, v *value) User {
	u := User{Name: name}
	for _, f := range v.fields {
		key := strings.ReplaceAll(f.key, "-", "_")
		switch option := useraddOption(key); {
		case f.value.kind == null:
		case key == "name":
			u.Name = r.accountName(f.value, r.line(f.value, key), "a user")
		case key == "groups", key == "primary_group":
			names := r.names(f.value, "a group")
			u.Groups, u.Options = append(u.Groups, names...), append(u.Options, option+"="+strings.Join(names, ","))
		case key == "system", key == "no_user_group", key == "no_log_init":
			if r.truth(f.value, key) {
				u.Options, u.NoHome = append(u.Options, option), u.NoHome || key == "system"
			}
		case option != "":
			u.Options = append(u.Options, option+"="+r.line(f.value, key))
		case key == "no_create_home":
			u.NoHome = r.truth(f.value, key) || u.NoHome
		case key == "create_groups":
			u.GroupsMustExist = !r.truth(f.value, key)
		case key == "ssh_authorized_keys":
			u.SSHKeys = r.lines(f.value, "a key")
		case key == "sudo":
			if truth, isTruth := parseTruth(f.value.text); !isTruth {
				u.SudoRules = r.lines(f.value, "a sudo rule")
			} else if truth {
				r.refuse(f.value, "sudo must be a rule such as 'ALL=(ALL) NOPASSWD:ALL'")
			}
		case key == "lock_passwd" && r.truth(f.value, key): // every password is locked
		default:
			r.passOver(f)
		}
	}
	return u
}

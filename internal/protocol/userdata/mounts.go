package userdata

import (
	"cmp"
	"slices"
	"strings"
)

// FstabEntry is a source, a mount point, a type, options, and two numbers.
type FstabEntry [6]string

func (r keyReader) mounts(v *value) (entries []FstabEntry) {
	for _, item := range r.list(v) {
		entry := FstabEntry{"", "", "auto", "defaults,nofail,_netdev", "0", "2"}
		if len(item.items) == 0 || len(item.items) > len(entry) {
			r.refuse(item, "a mount must be a list of up to six fields, such as [fs-0123:/, /shared, efs, \"tls,_netdev\"]")
			continue
		}
		for i, field := range item.items {
			entry[i] = cmp.Or(r.line(field, "a field"), entry[i])
		}
		switch source := entry[0]; {
		case entry[1] == "": // takes back the mounts of that source
			entries = slices.DeleteFunc(entries, func(e FstabEntry) bool { return e[0] == source })
		case source == "" || strings.Trim(entry[4]+entry[5], "0123456789") != "":
			r.refuse(item, "a mount needs a source first, and numbers as its fifth and sixth fields; put quotes round options that have commas")
		case entry[2] == "swap" || isDisk(source):
			r.notice(item.at, "the mount of %q has no effect here, as a node has no disks or swap of its own", source)
		default:
			entries = append(entries, entry)
		}
	}
	return entries
}

func isDisk(source string) bool {
	prefixes := []string{"/dev/", "ephemeral", "ebs", "swap", "sd", "vd", "xvd", "nvme", "LABEL=", "UUID="}
	starts := func(prefix string) bool { return strings.HasPrefix(source, prefix) }
	return !strings.Contains(source, ":") && slices.ContainsFunc(prefixes, starts)
}

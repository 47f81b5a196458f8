package userdata

import (
	"path/filepath"
	"strconv"
	"strings"
)

// File is an item of write_files.
type File struct {
	Path    string
	Content []byte
	// An empty owner or group is left as it is.
	Owner, Group string
	Mode         uint32
	Append       bool
}

func (r keyReader) files(v *value) (early, deferred []File) {
	for _, item := range r.list(v) {
		f := File{Owner: "root", Group: "root", Mode: 0o644}
		encoding, fetched, isDeferred := &value{}, false, false
		for _, setting := range item.fields {
			switch setting.key {
			case "path":
				f.Path = r.line(setting.value, "path")
			case "content":
				f.Content = []byte(r.text(setting.value, "content"))
			case "encoding":
				encoding = setting.value
			case "owner":
				f.Owner, f.Group, _ = strings.Cut(r.line(setting.value, "owner"), ":")
			case "permissions":
				f.Mode = r.mode(setting.value, f.Mode)
			case "append":
				f.Append = r.truth(setting.value, "append")
			case "defer":
				isDeferred = r.truth(setting.value, "defer")
			default:
				fetched = fetched || setting.key == "source"
				r.passOver(setting)
			}
		}
		if f.Path == "" {
			r.refuse(item, "a file has no path")
		}
		if fetched && f.Content == nil {
			continue // as cloud-init does when it cannot fetch the source
		}
		f.Path, f.Content = filepath.Join("/", f.Path), r.decoded(f.Content, encoding)
		if isDeferred {
			deferred = append(deferred, f)
		} else {
			early = append(early, f)
		}
	}
	return early, deferred
}

func (r keyReader) decoded(content []byte, encoding *value) []byte {
	var err error
	switch name := strings.ToLower(r.line(encoding, "encoding")); name {
	case "", "text/plain":
	case "b64", "base64":
		content, err = decodeBase64(content)
	case "gz", "gzip":
		content, err = gunzip(content, r.room)
	case "gz+b64", "gz+base64", "gzip+b64", "gzip+base64":
		if content, err = decodeBase64(content); err == nil {
			content, err = gunzip(content, r.room)
		}
	default:
		r.notice(encoding.at, "the encoding %q is unknown, so the content is written as it stands; use b64, gzip or gz+b64", name)
	}
	if err != nil {
		r.refuse(encoding, "%v", err)
	}
	return content
}

// mode follows cloud-init, to which text is octal and a number is a number.
func (r keyReader) mode(v *value, usual uint32) uint32 {
	if v.kind == null {
		return usual
	}
	digits, base := strings.TrimPrefix(v.text, "0o"), 8
	if v.plain && !strings.HasPrefix(v.text, "0") {
		base = 10
	}
	mode, err := strconv.ParseUint(digits, base, 12)
	if err != nil {
		r.refuse(v, "permissions must be an octal mode such as '0644', not %q", v.text)
	} else if base == 10 && !strings.ContainsAny(digits, "89") {
		r.notice(v.at, "permissions %s is decimal, and gives the mode %04o, as on AWS; for octal write '0%s'", digits, mode, digits)
	}
	return uint32(mode)
}

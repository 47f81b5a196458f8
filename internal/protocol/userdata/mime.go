package userdata

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"mime/quotedprintable"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/text"
)

const (
	maxExpandedBytes = 1 << 20
	maxParts         = 100
	maxMIMEDepth     = 8
)

// The types of part that run.
const (
	typeBoothook    = "text/cloud-boothook"
	typeConfig      = "text/cloud-config"
	typeScript      = "text/x-shellscript"
	typePerBoot     = typeScript + "-per-boot"
	typePerInstance = typeScript + "-per-instance"
	typePerOnce     = typeScript + "-per-once"
)

const (
	boothookMark = "#cloud-boothook"
	notMultipart = "it is not MIME multipart, which PCS requires; it is read here, but AWS may refuse it"
)

// firstLines give a part's type. A mark comes before any that it starts with.
var firstLines = [...]struct{ mark, mediaType string }{
	{"#cloud-config-archive", "text/cloud-config-archive"},
	{"#cloud-config-jsonp", "text/cloud-config-jsonp"},
	{"#cloud-config", typeConfig},
	{boothookMark, typeBoothook},
	{"#include", "text/x-include-url"},
	{"#part-handler", "text/part-handler"},
	{"## template: jinja", "text/jinja2"},
	{"#!", typeScript},
}

// part is a leaf of the MIME tree, decoded.
type part struct {
	// name is safe as a file's name.
	name, mediaType string
	mergeHow        string
	body            []byte
	// start is where the part starts, and at where its body does.
	start, at place
}

// splitter reads MIME as Python's email package does for cloud-init. Go's
// mime/multipart refuses most real user data, which has no closing boundary.
type splitter struct {
	*report
	parts []part
	// room is how many more bytes gzip may yield.
	room int
}

func split(userData []byte, r *report) []part {
	s := &splitter{report: r, room: maxExpandedBytes}
	top := place{line: 1}
	if isGzip(userData) {
		var err error
		if userData, err = gunzip(userData, &s.room); err != nil {
			r.fault(top, "nothing runs, as %v", err)
			return nil
		}
	}
	content := text.Decode(userData)
	trimmed := bytes.TrimLeft(content, " \t\r\n")
	if len(trimmed) == 0 {
		return nil
	}
	if isMIME(trimmed) {
		if !bytes.Equal(trimmed, userData) {
			r.notice(top, "a byte-order mark or blank space comes before the MIME headers, so AWS may run none of it; remove that")
		} else if !bytes.Contains(bytes.ToLower(content[:min(len(content), 4096)]), []byte("mime-version:")) {
			r.notice(top, "there is no MIME-Version header, so AWS may run none of it; start with MIME-Version: 1.0")
		}
		s.entity(trimmed, top.down(countLines(content[:len(content)-len(trimmed)])), 0)
		return s.parts
	}
	mediaType := guessType(content)
	if mediaType == "" {
		if inner, err := decodeBase64(content); err == nil && (isGzip(inner) || isMIME(inner) || guessType(inner) != "") {
			r.fault(top, "nothing runs, as it is in base64 twice; encode it once")
			return nil
		}
		if bytes.HasPrefix(trimmed, []byte("```")) {
			r.fault(top, "nothing runs, as it is inside a Markdown fence; remove the lines of backquotes")
			return nil
		}
		if bytes.IndexByte(content, 0) >= 0 {
			r.fault(top, "nothing runs, as it is neither text nor gzip")
			return nil
		}
	}
	r.notice(top, notMultipart)
	return []part{{name: "part-001", mediaType: cmp.Or(mediaType, guessUnmarked(content)), body: userData, start: top, at: top}}
}

func isMIME(content []byte) bool {
	name, _, _ := strings.Cut(strings.ToLower(string(content[:min(len(content), 32)])), ":")
	return name == "mime-version" || name == "from" || name == "merge-type" || strings.HasPrefix(name, "content-")
}

// entity reads headers and a body.
func (s *splitter) entity(content []byte, start place, depth int) {
	headers, body := s.headers(content, start)
	at := start.down(countLines(content[:len(content)-len(body)]))
	mediaType, _, _ := strings.Cut(strings.ToLower(headers["content-type"]), ";")
	mediaType = strings.TrimSpace(mediaType)
	if strings.HasPrefix(mediaType, "multipart/") {
		if depth == maxMIMEDepth {
			s.fault(start, "the part does not run, as multipart is nested more than %d deep", maxMIMEDepth)
			return
		}
		s.multipart(body, parameter(headers["content-type"], "boundary"), at, depth+1)
		return
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return
	}
	if len(s.parts) == maxParts {
		s.fault(start, "the part does not run, as it passes the limit of %d parts", maxParts)
		return
	}
	if depth == 0 {
		s.notice(start, notMultipart)
	}
	name := cmp.Or(parameter(headers["content-disposition"], "filename"), parameter(headers["content-type"], "name"))
	p := part{
		name: cmp.Or(fileName(name), fmt.Sprintf("part-%03d", len(s.parts)+1)), mediaType: mediaType,
		mergeHow: cmp.Or(headers["merge-type"], headers["x-merge-type"]), body: body, start: start, at: at,
	}
	if err := s.decode(&p, strings.ToLower(headers["content-transfer-encoding"])); err != nil {
		s.fault(start, "%s does not run, as %v", p.name, err)
		return
	}
	if depth > 0 && p.mediaType == "" {
		s.fault(start, "%s does not run, as its type is unknown; give it a Content-Type such as %s, right below the boundary", p.name, typeScript)
		return
	}
	p.mediaType = cmp.Or(p.mediaType, guessUnmarked(p.body))
	s.parts = append(s.parts, p)
}

// decode undoes a part's encodings and settles its type, which is empty if nothing gives it.
func (s *splitter) decode(p *part, encoding string) (err error) {
	switch encoding {
	case "base64":
		p.at = place{p.name, 1}
		p.body, err = decodeBase64(p.body)
	case "quoted-printable":
		p.at = place{p.name, 1}
		p.body, err = io.ReadAll(quotedprintable.NewReader(bytes.NewReader(p.body)))
	case "", "7bit", "8bit", "binary":
	default:
		err = fmt.Errorf("its Content-Transfer-Encoding %q is unknown; use base64", encoding)
	}
	if err != nil {
		return err
	}
	if strings.HasPrefix(p.mediaType, "application/") && (strings.Contains(p.mediaType, "zip") || strings.Contains(p.mediaType, "compress")) {
		p.at, p.mediaType = place{p.name, 1}, ""
		if p.body, err = gunzip(p.body, &s.room); err != nil {
			return err
		}
	}
	switch p.mediaType {
	case "", "text/plain", "text/x-not-multipart":
		p.mediaType = guessType(p.body)
	case typeScript:
		p.mediaType = cmp.Or(guessType(p.body), typeScript)
	}
	return nil
}

// headers end at a blank line, or at any line that cannot be a header. Names are in lower case.
func (s *splitter) headers(content []byte, at place) (headers map[string]string, body []byte) {
	headers = map[string]string{}
	last, valueStart := "", 0
	for offset := 0; offset < len(content); at = at.down(1) {
		line, rest := cutLine(content[offset:])
		name, _, found := strings.Cut(string(line), ":")
		switch {
		case len(line) == 0:
			return headers, rest
		case len(bytes.TrimSpace(line)) == 0:
			// Python would read on, and take "runcmd:" for a header.
			s.notice(at, "the line after the headers has spaces in it, so AWS may misread what follows; leave it empty")
			return headers, rest
		case line[0] == ' ' || line[0] == '\t':
			if last == "" {
				return headers, content[offset:]
			}
		case !found || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }):
			return headers, content[offset:]
		default:
			last, valueStart = strings.ToLower(name), offset+len(name)+1
			if !isMIME(line) && last != "x-merge-type" && last != "number-attachments" {
				s.notice(at, "%q is read as a header, and has no effect; if it is content, put an empty line above it", name)
			}
		}
		const maxHeaderBytes = 1024
		headers[last] = string(bytes.TrimSpace(content[valueStart:min(offset+len(line), valueStart+maxHeaderBytes)]))
		offset = len(content) - len(rest)
	}
	return headers, nil
}

func (s *splitter) multipart(content []byte, boundary string, at place, depth int) {
	start, partAt, top := -1, at, at
	finish := func(end int) {
		if start >= 0 {
			// The line end before a boundary is the boundary's.
			s.entity(bytes.TrimSuffix(bytes.TrimSuffix(content[start:end], []byte("\n")), []byte("\r")), partAt, depth)
		} else if guessType(content[:end]) != "" {
			s.fault(top, "what comes before the first boundary does not run; put the line --%s and a Content-Type above it", boundary)
		}
	}
	for offset := 0; offset < len(content) && boundary != ""; at = at.down(1) {
		line, rest := cutLine(content[offset:])
		switch tail, found := bytes.CutPrefix(bytes.TrimRight(line, " \t"), []byte("--"+boundary)); {
		case found && len(tail) == 0:
			finish(offset)
			start, partAt = len(content)-len(rest), at.down(1)
		case found && string(tail) == "--" && start >= 0:
			finish(offset)
			if len(bytes.TrimSpace(rest)) > 0 {
				s.fault(at, "what follows the closing boundary does not run; remove the last two dashes of this line")
			}
			return
		}
		offset = len(content) - len(rest)
	}
	switch {
	case start >= 0:
		finish(len(content))
	case boundary == "":
		s.fault(top, `no part runs, as the Content-Type above names no boundary; add boundary="..."`)
	default:
		s.fault(top, "no part runs, as no line is exactly --%s; start each part with that, not indented", boundary)
	}
}

// cutLine takes LF, CRLF or CR for a line's end.
func cutLine(content []byte) (line, rest []byte) {
	end := bytes.IndexAny(content, "\r\n")
	if end < 0 {
		return content, nil
	}
	if bytes.HasPrefix(content[end:], []byte("\r\n")) {
		return content[:end], content[end+2:]
	}
	return content[:end], content[end+1:]
}

func countLines(content []byte) int {
	return bytes.Count(content, []byte("\n")) + bytes.Count(content, []byte("\r")) - bytes.Count(content, []byte("\r\n"))
}

// parameter also takes values that want quotes and lack them, such as boundary=//.
func parameter(header, name string) string {
	quoted := false
	for field := range strings.FieldsFuncSeq(header, func(r rune) bool {
		quoted = quoted != (r == '"')
		return r == ';' && !quoted
	}) {
		if key, value, _ := strings.Cut(field, "="); strings.EqualFold(strings.TrimSpace(key), name) {
			return strings.Trim(strings.TrimSpace(value), `"`)
		}
	}
	return ""
}

// fileName keeps of a name what cloud-init would.
func fileName(name string) string {
	name = strings.Map(func(r rune) rune {
		switch {
		case r == '/':
			return '_'
		case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9', strings.ContainsRune("_-.()", r):
			return r
		}
		return -1
	}, name)
	if strings.Trim(name, ".") == "" {
		return ""
	}
	return name[:min(len(name), 64)]
}

func guessType(content []byte) string {
	content = bytes.TrimSpace(text.Decode(content))
	for _, first := range firstLines {
		if bytes.EqualFold(content[:min(len(content), len(first.mark))], []byte(first.mark)) {
			return first.mediaType
		}
	}
	return ""
}

// guessUnmarked tells cloud-config that lacks its first line from a script that does.
func guessUnmarked(content []byte) string {
	for line := range strings.Lines(text.Decode(string(content))) {
		line = strings.TrimSpace(line)
		if line != "" && line != "---" && line[0] != '#' {
			if strings.HasSuffix(strings.Fields(line)[0], ":") {
				return typeConfig
			}
			break
		}
	}
	return typeScript
}

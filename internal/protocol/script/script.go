// Package script makes a script run as its author meant, however it was saved.
package script

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
)

var (
	utf8Mark   = []byte("\xef\xbb\xbf")
	utf16Marks = [][]byte{[]byte("\xff\xfe"), []byte("\xfe\xff")}
	shebang    = []byte("#!")
)

// Normalise returns what to execute, and what it mended, each in words that
// follow "the script". Linux would not run a script with such a defect as it is.
func Normalise(text []byte) (runnable []byte, defects []string) {
	if bytes.HasPrefix(text, []byte("\x7fELF")) {
		return text, nil
	}
	for _, mark := range utf16Marks {
		if bytes.HasPrefix(text, mark) {
			// The decoder replaces what it cannot read, and never fails.
			text, _ = unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Bytes(text)
			defects = append(defects, "is saved as UTF-16")
		}
	}
	if rest, marked := bytes.CutPrefix(text, utf8Mark); marked {
		text, defects = rest, append(defects, "starts with a byte-order mark")
	}
	// Only the first line decides, so that a sound script keeps the carriage
	// returns of its strings and of any archive on its end.
	if end := bytes.IndexAny(text, "\r\n"); end >= 0 && text[end] == '\r' {
		if bytes.HasPrefix(text[end:], []byte("\r\n")) {
			text, defects = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), append(defects, "has Windows (CRLF) line ends")
		} else {
			text, defects = bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), append(defects, "has CR line ends")
		}
	}
	if !bytes.HasPrefix(text, shebang) {
		text, defects = withShebang(text), append(defects, "has no #! on its first line")
	}
	return text, defects
}

// withShebang moves up a shebang that only blank lines and comments precede, or else chooses bash.
func withShebang(text []byte) []byte {
	offset := 0
	for line := range bytes.Lines(text) {
		trimmed := bytes.TrimSpace(line)
		if bytes.HasPrefix(trimmed, shebang) {
			return bytes.Join([][]byte{trimmed, []byte("\n"), text[:offset], text[offset+len(line):]}, nil)
		}
		if len(trimmed) > 0 && trimmed[0] != '#' {
			break
		}
		offset += len(line)
	}
	return append([]byte("#!/bin/bash\n"), text...)
}

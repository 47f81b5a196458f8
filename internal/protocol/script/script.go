// Package script makes a script run as its author meant, however it was saved.
package script

import (
	"bytes"

	"github.com/muster-hpc/muster/internal/lib/text"
)

var shebang = []byte("#!")

// Normalise returns what to execute, and what it mended, each in words that follow "the script".
// Linux would not run a script with such a defect as it is. A script that has none comes back byte for byte.
func Normalise(saved []byte) (runnable []byte, defects []string) {
	if bytes.HasPrefix(saved, []byte("\x7fELF")) {
		return saved, nil
	}
	runnable = text.Decode(saved)
	if bytes.HasPrefix(saved, []byte("\ufeff")) {
		defects = append(defects, "starts with a byte-order mark")
	} else if !bytes.Equal(runnable, saved) {
		defects = append(defects, "is saved as UTF-16")
	}
	switch lineEnd := firstLineEnd(runnable); lineEnd {
	case "\r\n":
		runnable = bytes.ReplaceAll(runnable, []byte(lineEnd), []byte("\n"))
		defects = append(defects, "has Windows (CRLF) line ends")
	case "\r":
		runnable = bytes.ReplaceAll(runnable, []byte(lineEnd), []byte("\n"))
		defects = append(defects, "has CR line ends")
	}
	if !bytes.HasPrefix(runnable, shebang) {
		runnable = withShebang(runnable)
		defects = append(defects, "has no #! on its first line")
	}
	return runnable, defects
}

// firstLineEnd decides for the whole script, so that a sound one keeps the carriage returns of its strings and of an archive on its end.
func firstLineEnd(script []byte) string {
	end := bytes.IndexAny(script, "\r\n")
	switch {
	case end < 0:
		return ""
	case bytes.HasPrefix(script[end:], []byte("\r\n")):
		return "\r\n"
	}
	return string(script[end])
}

// withShebang moves up a shebang that only blank lines and comments precede, or else chooses bash.
func withShebang(script []byte) []byte {
	offset := 0
	for line := range bytes.Lines(script) {
		trimmed := bytes.TrimSpace(line)
		if bytes.HasPrefix(trimmed, shebang) {
			return bytes.Join([][]byte{trimmed, []byte("\n"), script[:offset], script[offset+len(line):]}, nil)
		}
		if len(trimmed) > 0 && trimmed[0] != '#' {
			break
		}
		offset += len(line)
	}
	return append([]byte("#!/bin/bash\n"), script...)
}

// Package text turns the bytes of a user's file into text, however an editor saved it.
package text

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8 with no byte-order mark. Windows editors add such a mark, and PowerShell writes UTF-16.
//
// Nothing else changes. Line ends and bytes that are not UTF-8 stay, so a script keeps an archive on its end,
// and a parser can point at the line that is not text.
func Decode[T string | []byte](data T) T {
	// There is no error to report: the UTF-16 decoder replaces what it cannot read, and Nop only copies.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), []byte(data))
	return T(decoded)
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// UnixLines turns CRLF and CR line ends into LF. It is not for scripts, in which a carriage return may be meant.
func UnixLines(s string) string { return lineEnds.Replace(s) }

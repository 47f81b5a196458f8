// Package sample puts user data together, for tests.
package sample

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"slices"
)

// Headers start a multipart message.
const Headers = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"==B==\"\n\n"

// Multipart has no closing boundary, like most real user data. Its first part's body starts on line 7.
func Multipart(typesAndBodies ...string) string {
	text := Headers
	for pair := range slices.Chunk(typesAndBodies, 2) {
		text += "--==B==\nContent-Type: " + pair[0] + "\n\n" + pair[1] + "\n"
	}
	return text
}

// Config is user data whose one part is cloud-config.
func Config(yaml string) string { return Multipart("text/cloud-config", yaml) }

// Gzip compresses text.
func Gzip(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

// Base64 encodes text.
func Base64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

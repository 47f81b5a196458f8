// Package ids makes random identifiers and secrets.
package ids

import "crypto/rand"

// Hex returns n random lower-case hexadecimal digits.
func Hex(n int) string { return from("0123456789abcdef", n) }

// Lower returns n random lower-case letters and digits.
func Lower(n int) string { return from("abcdefghijklmnopqrstuvwxyz234567", n) }

// Upper returns n random upper-case letters and digits.
func Upper(n int) string { return from("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", n) }

// EC2 returns an id in EC2's long form, such as i-0123456789abcdef0 for "i".
func EC2(prefix string) string { return prefix + "-0" + Hex(16) }

// Bytes returns n random bytes.
func Bytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // documented never to fail
	return b
}

// from is unbiased because each alphabet's length divides 256.
func from(alphabet string, n int) string {
	b := Bytes(n)
	for i := range b {
		b[i] = alphabet[int(b[i])%len(alphabet)]
	}
	return string(b)
}

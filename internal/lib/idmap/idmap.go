// Package idmap fixes how user and group ids inside a node map to the host's.
//
// Every node of every installation uses the same range, so that one unpacked
// image and one shared /home serve them all.
package idmap

const (
	// HostBase is the host id of a node's root. The range starts above what
	// /etc/subuid hands out (up to 600,100,000) and what sssd maps directory
	// users to (up to 2,000,200,000), so no host account owns a node's files.
	HostBase = 2_020_000_000

	// Size is how many ids a node has: 0 up to, but not including, Size. The
	// range ends below 2^31, beyond which some programs read an id as negative.
	Size = 100_000_000
)

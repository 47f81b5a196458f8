package disk

import "os"

// Exists reports whether a path names anything, even a link that leads nowhere. What cannot be looked at counts as missing.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

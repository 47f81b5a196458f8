// Package s3url reads the many ways to write the address of an S3 object.
package s3url

import (
	"net/url"
	"regexp"
	"strings"
	"sync"
)

// Object is what an address names. VersionID may be empty.
type Object struct{ Bucket, Key, VersionID string }

// s3Host matches every form of S3's host names. Without a bucket, that is in the path.
var s3Host = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(.+)\.)?s3(?:-fips)?(?:\.dualstack)?(?:[.-][a-z0-9-]+)?\.amazonaws\.com(?:\.cn)?$`)
})

// Parse returns the object at an s3:// address, or at one of S3's own hosts.
func Parse(location string) (Object, bool) {
	if rest, ok := strings.CutPrefix(location, "s3://"); ok {
		bucket, key, _ := strings.Cut(rest, "/") // the key is as typed, with no escapes
		return Object{Bucket: bucket, Key: key}, true
	}
	address, err := url.Parse(location)
	if err != nil {
		return Object{}, false
	}
	match := s3Host().FindStringSubmatch(strings.ToLower(address.Hostname()))
	if match == nil {
		return Object{}, false
	}
	return In(match[1], address)
}

// In returns the object at an address whose host is known to serve a bucket.
// If bucket is empty, the path starts with it.
func In(bucket string, address *url.URL) (Object, bool) {
	// S3 reads a plus in a path as a space, and its console writes them so.
	key, err := url.QueryUnescape(strings.TrimPrefix(address.EscapedPath(), "/"))
	if bucket == "" {
		bucket, key, _ = strings.Cut(key, "/")
	}
	return Object{bucket, key, address.Query().Get("versionId")}, err == nil && bucket != "" && key != ""
}

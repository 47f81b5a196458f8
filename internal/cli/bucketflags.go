package cli

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/s3url"
)

// bucketFolder is one --bucket flag. Its prefix is empty or ends with a slash.
type bucketFolder struct{ bucket, prefix, dir string }

func (b bucketFolder) String() string { return "s3://" + b.bucket + "/" + b.prefix }

type buckets []bucketFolder

func parseBuckets(flags []string) (all buckets, err error) {
	for _, flag := range flags {
		place, dir, _ := strings.Cut(flag, "=")
		if dir == "" {
			return nil, fmt.Errorf("--bucket %s: write it as NAME=DIR or NAME/PREFIX=DIR", flag)
		}
		// A shell expands no tilde in the middle of a word.
		if rest, ok := strings.CutPrefix(dir, "~/"); ok && os.Getenv("HOME") != "" {
			dir = filepath.Join(os.Getenv("HOME"), rest)
		}
		b := bucketFolder{dir: dir}
		b.bucket, b.prefix, _ = strings.Cut(strings.TrimPrefix(place, "s3://"), "/")
		b.prefix = strings.Trim(b.prefix, "/")
		if b.prefix != "" {
			b.prefix += "/"
		}
		if err := s3.CheckBucketName(b.bucket); err != nil {
			return nil, fmt.Errorf("--bucket %s: %w", flag, err)
		}
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("--bucket %s: %s is not a folder", flag, dir)
		}
		all = append(all, b)
	}
	return all, nil
}

// file returns the file that the flags would make the object at a location. The last flag wins.
func (all buckets) file(location string) (path string, ok bool) {
	object, isObject := s3url.Parse(location)
	for _, b := range all {
		name, within := strings.CutPrefix(object.Key, b.prefix)
		if isObject && within && b.bucket == object.Bucket && object.VersionID == "" && b.has(name) {
			path, ok = filepath.Join(b.dir, name), true
		}
	}
	return path, ok
}

func (b bucketFolder) has(name string) bool {
	root, err := os.OpenRoot(b.dir)
	if err != nil {
		return false
	}
	defer func() { _ = root.Close() }()
	info, err := fs.Stat(root.FS(), name)
	return err == nil && info.Mode().IsRegular()
}

// Package stockscripts is Muster's versions of the lifecycle scripts that AWS publishes.
package stockscripts

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"path"
	"strings"
)

const (
	bucketPrefix = "aws-pcs-repo-"
	keyPrefix    = "aws-pcs-node-lifecycle-scripts/"
)

var versions = []string{"-v1.0.0.sh", "-v1-latest.sh"}

var (
	// common starts every script, since each is downloaded alone.
	//go:embed scripts/common.sh
	common string
	//go:embed scripts/mount-efs.sh
	mountEFS string
	//go:embed scripts/mount-fsx-lustre.sh
	mountLustre string
	//go:embed scripts/configure-efs-homes.sh
	configureHomes string
	//go:embed scripts/configure-cloudwatch-logs.sh
	configureLogs string
)

func bodies() map[string]string {
	return map[string]string{
		"mount-efs": mountEFS, "mount-fsx-lustre": mountLustre,
		"configure-efs-homes": configureHomes, "configure-cloudwatch-logs": configureLogs,
	}
}

// IsBucket reports whether a bucket is one in which AWS publishes them.
func IsBucket(name string) bool { return strings.HasPrefix(name, bucketPrefix) }

// Objects returns the scripts, and a .sha256 file for each, by their keys in such a bucket.
func Objects() map[string][]byte {
	objects := map[string][]byte{}
	for name, body := range bodies() {
		script := fmt.Appendf(nil, "#!/bin/bash\n# Muster's own version of the AWS PCS script of this name.\nscript=%s\n\n%s\n%s",
			name, common, body)
		for _, version := range versions {
			objects[keyPrefix+name+version] = script
			objects[keyPrefix+name+version+".sha256"] = fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(script), name+version)
		}
	}
	return objects
}

// Name returns the script that an S3 or HTTPS location names, such as "mount-efs", or "".
func Name(location string) string {
	folder, file := path.Split(location)
	if !strings.Contains(folder, "/"+bucketPrefix) || !strings.HasSuffix(folder, "/"+keyPrefix) {
		return ""
	}
	for _, version := range versions {
		if name, ok := strings.CutSuffix(file, version); ok && bodies()[name] != "" {
			return name
		}
	}
	return ""
}

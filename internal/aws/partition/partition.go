// Package partition tells AWS's partitions apart. It imports nothing of Muster's, so that pure packages can use it.
package partition

import "strings"

// Of returns the partition that a region is in.
func Of(region string) string {
	switch {
	case strings.HasPrefix(region, "cn-"):
		return "aws-cn"
	case strings.HasPrefix(region, "us-gov-"):
		return "aws-us-gov"
	}
	return "aws"
}

// Package adopt makes ids from a real AWS account exist here, so that a template which names them needs no change.
package adopt

import (
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/aws/iam"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// ID makes an id exist here, unless it does already. The description says
// what the id now stands for, such as "an empty shared file system".
func ID(tx *store.Tx, region, id string) (description string, created bool, err error) {
	switch account.TypeByForm(id) {
	case account.TypeVPC, account.TypeSubnet, account.TypeSecurityGroup, account.TypeLaunchTemplate, account.TypeImage:
		return ec2.Adopt(tx, region, id)
	case account.TypeFileSystem:
		return filesystem.Adopt(tx, region, id)
	case account.TypeInstanceProfile:
		return iam.AdoptProfile(tx, id)
	}
	return "", false, fault.Invalid("id", "%q cannot be adopted; give an id that starts with vpc-, subnet-, sg-, ami-, lt- or fs-, "+
		"or an ARN such as arn:aws:iam::123456789012:instance-profile/NAME", id)
}

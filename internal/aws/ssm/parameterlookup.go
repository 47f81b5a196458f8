package ssm

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/partition"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// The data types of a parameter.
const (
	textData  = "text"
	imageData = "aws:ec2:image"
)

const (
	publicPath = "/aws/service/"
	// bootstrapVersion tells CDK that the account is bootstrapped, and recently enough for every feature.
	bootstrapVersion = "34"
)

var (
	bootstrapVersionName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^/cdk-bootstrap/[\w-]{1,10}/version$`) })
	// publicImageName matches by family, since AWS adds a name with each release.
	publicImageName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^` + publicPath + `((pcs/ami|canonical/ubuntu|deeplearning/ami)(/[\w.-]{1,100}){2,8}/ami-id` +
			`|ami-amazon-linux-latest/(amzn2|al2023)-ami-[\w.-]{0,100}(x86_64|arm64)(-gp2|-ebs)?)$`)
	})
)

// Parameters finds stored parameters and built-in ones.
type Parameters struct {
	DB *store.DB
	// StockImage is the id that every public image parameter has as its value.
	StockImage string
}

// Lookup is Find in a transaction of its own.
func (s Parameters) Lookup(ctx context.Context, region, reference string) (*Parameter, error) {
	return store.Read(ctx, s.DB, func(tx *store.Tx) (*Parameter, error) { return s.Find(tx, region, reference) })
}

// Find returns what a reference stands for: a name or an ARN, and after it
// perhaps a colon and a version's number. A built-in parameter has every version.
func (s Parameters) Find(tx *store.Tx, region, reference string) (*Parameter, error) {
	name, selector := SplitParameterReference(region, reference)
	latest := s.builtIn(region, name)
	if latest == nil {
		var err error
		if latest, err = GetParameter(tx, region, name); err != nil {
			return nil, err
		}
	}
	if selector == "" {
		return latest, nil
	}
	version, err := strconv.Atoi(selector[1:])
	if err == nil && version > 0 && (latest.BuiltIn || version == latest.Version) {
		latest.Version = version
		return latest, nil
	}
	earlier, err := earlierParameters.Find(tx, latest.historyScope(), strconv.Itoa(version))
	if earlier == nil && err == nil {
		return nil, fault.NotFound(fault.Resource{Type: TypeParameterVersion, ID: reference},
			"the parameter %s has no version %.100q; give a number from %d to %d (Muster has no labels)",
			latest.Name, selector[1:], max(1, latest.Version+1-maxParameterVersions), latest.Version)
	}
	return earlier, err
}

// SplitParameterReference returns the name in a reference, and its selector with the colon, such as ":3".
func SplitParameterReference(region, reference string) (name, selector string) {
	name = strings.TrimPrefix(strings.TrimSpace(reference), account.ARN("ssm", region, "parameter"))
	name = strings.TrimPrefix(name, "arn:"+partition.Of(region)+":ssm:"+region+"::parameter")
	if at := strings.Index(name, ":"); at >= 0 && !strings.HasPrefix(name, "arn:") {
		return name[:at], name[at:]
	}
	return name, ""
}

// builtIn returns the built-in parameter with a name, or nil.
func (s Parameters) builtIn(region, name string) *Parameter {
	p := &Parameter{
		Region: region, Name: name, Version: 1, Type: ParameterString, Tier: tierStandard, DataType: textData,
		ChangedAt: time.Unix(0, 0).UTC(), BuiltIn: true,
	}
	switch {
	case bootstrapVersionName().MatchString(name):
		p.Value = bootstrapVersion
	case publicImageName().MatchString(name):
		p.Value = s.StockImage
	default:
		return nil
	}
	return p
}

// Public returns the best-known of the public image parameters, for listings. Find knows their whole families.
func (s Parameters) Public(region string) (all []*Parameter) {
	for _, arch := range [][2]string{{"x86_64", "amd64"}, {"arm64", "arm64"}} {
		for _, name := range []string{
			"pcs/ami/dlami-base-ubuntu2404/" + arch[0] + "/latest/ami-id",
			"ami-amazon-linux-latest/al2023-ami-kernel-default-" + arch[0],
			"ami-amazon-linux-latest/amzn2-ami-hvm-" + arch[0] + "-gp2",
			"canonical/ubuntu/server/22.04/stable/current/" + arch[1] + "/hvm/ebs-gp2/ami-id",
			"canonical/ubuntu/server/24.04/stable/current/" + arch[1] + "/hvm/ebs-gp3/ami-id",
		} {
			all = append(all, s.builtIn(region, publicPath+name))
		}
	}
	return all
}

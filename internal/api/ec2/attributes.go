package ec2

import (
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// toggle is an attribute that is on or off.
type toggle struct {
	Value bool `query:",required"`
}

// setOn sets a field if the attribute was given.
func (t *toggle) setOn(field *bool) {
	if t != nil {
		*field = t.Value
	}
}

type vpcAttributes struct {
	VPCID                                                                  string `query:",required"`
	EnableDNSSupport, EnableDNSHostnames, EnableNetworkAddressUsageMetrics *toggle
}

type vpcAttributeInput struct {
	common
	VPCID, Attribute string `query:",required"`
}

func describeVPCAttribute(c *call, in vpcAttributeInput) (vpcAttributes, error) {
	out := vpcAttributes{VPCID: in.VPCID}
	v, err := ec2.GetVPC(c.tx, c.region, in.VPCID)
	if err != nil {
		return out, err
	}
	switch in.Attribute {
	case "enableDnsSupport":
		out.EnableDNSSupport = &toggle{!v.NoDNSSupport}
	case "enableDnsHostnames":
		out.EnableDNSHostnames = &toggle{v.DNSHostnames}
	case "enableNetworkAddressUsageMetrics":
		out.EnableNetworkAddressUsageMetrics = &toggle{v.AddressUsageMetrics}
	default:
		err = fault.Invalid("Attribute", "must be enableDnsSupport, enableDnsHostnames or enableNetworkAddressUsageMetrics, not %.100q", in.Attribute)
	}
	return out, err
}

func modifyVPCAttribute(c *call, in struct {
	common
	vpcAttributes
}) (done, error) {
	if in.vpcAttributes == (vpcAttributes{VPCID: in.VPCID}) {
		return done{}, query.Errorf(missingParameter, "an attribute to change is required, such as EnableDnsHostnames")
	}
	return done{true}, ec2.ChangeVPC(c.tx, c.region, in.VPCID, func(v *ec2.VPC) {
		if in.EnableDNSSupport != nil {
			v.NoDNSSupport = !in.EnableDNSSupport.Value
		}
		in.EnableDNSHostnames.setOn(&v.DNSHostnames)
		in.EnableNetworkAddressUsageMetrics.setOn(&v.AddressUsageMetrics)
	})
}

const ipName = "ip-name"

func modifySubnetAttribute(c *call, in struct {
	common
	SubnetID                                                  string `query:",required"`
	MapPublicIPOnLaunch, EnableResourceNameDNSARecordOnLaunch *toggle
	PrivateDNSHostnameTypeOnLaunch                            string
}) (done, error) {
	hostnameType := in.PrivateDNSHostnameTypeOnLaunch
	if hostnameType != "" && hostnameType != ipName && hostnameType != "resource-name" {
		return done{}, fault.Invalid("PrivateDnsHostnameTypeOnLaunch", "must be ip-name or resource-name, not %.100q", hostnameType)
	}
	if hostnameType == "" && in.MapPublicIPOnLaunch == nil && in.EnableResourceNameDNSARecordOnLaunch == nil {
		return done{}, query.Errorf(missingParameter, "an attribute to change is required, such as MapPublicIpOnLaunch")
	}
	return done{true}, ec2.ChangeSubnet(c.tx, c.region, in.SubnetID, func(s *ec2.Subnet) {
		in.MapPublicIPOnLaunch.setOn(&s.PublicIPOnLaunch)
		in.EnableResourceNameDNSARecordOnLaunch.setOn(&s.DNSRecordOnLaunch)
		if hostnameType != "" {
			s.HostnameType = hostnameType
		}
	})
}

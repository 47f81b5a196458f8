// Package ec2 serves the part of Amazon EC2 that node groups refer to.
package ec2

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Image is a node image. It is in every region.
type Image struct {
	ID, Name, SlurmVersion, Architecture string
	CreatedAt                            time.Time
}

// Instance is a node's instance.
type Instance struct {
	ID, ClusterID, Type, ImageID, SubnetID, Hostname, PrivateIP, KeyName, ProfileARN string

	SecurityGroupIDs []string
	Spot             bool
	// State is pending, running, shutting-down or terminated.
	State      string
	Reason     string
	LaunchedAt time.Time
	Tags       map[string]string
	// Rehearsal is true of an instance that only boots as a node would.
	Rehearsal bool
}

// Fleet is the instances of every cluster. It is never called inside a store transaction.
type Fleet interface {
	// Instances returns those that have one of the ids, or with no ids all.
	Instances(ctx context.Context, region string, ids []string) ([]Instance, error)
	// Terminate ends all of the instances or none. An unknown id is a fault.NotFound.
	Terminate(ctx context.Context, region string, ids []string) error
	// TagsChanged is told of an instance once a change of its tags has been stored. It never blocks.
	TagsChanged(id string)
}

type service struct {
	db         *store.DB
	types      *instancetype.Catalog
	listImages func() ([]Image, error)
	fleet      Fleet
}

// New returns the service for the signing name "ec2".
func New(db *store.DB, types *instancetype.Catalog, images func() ([]Image, error), fleet Fleet, log *slog.Logger) wire.Service {
	s := &service{db, types, images, fleet}
	return &query.Service{
		Name: "EC2", EC2: true, Namespace: "http://ec2.amazonaws.com/doc/2016-11-15/", Fault: wireError, Log: log,
		Operations: map[string]query.Operation{
			"CreateLaunchTemplate":           op(s, writes, createLaunchTemplate),
			"CreateLaunchTemplateVersion":    op(s, writes, createLaunchTemplateVersion),
			"ModifyLaunchTemplate":           op(s, writes, modifyLaunchTemplate),
			"DescribeLaunchTemplates":        op(s, reads, describeLaunchTemplates).ForRoles(),
			"DescribeLaunchTemplateVersions": op(s, reads, describeLaunchTemplateVersions).ForRoles(),
			"DeleteLaunchTemplate":           op(s, writes, deleteLaunchTemplate),
			"DeleteLaunchTemplateVersions":   op(s, writes, deleteLaunchTemplateVersions),

			"CreateVpc":                 op(s, writes, createVPC),
			"DescribeVpcs":              op(s, reads, describeVPCs).ForRoles(),
			"DescribeVpcAttribute":      op(s, reads, describeVPCAttribute).ForRoles(),
			"ModifyVpcAttribute":        op(s, writes, modifyVPCAttribute),
			"DeleteVpc":                 op(s, writes, deleteVPC),
			"CreateSubnet":              op(s, writes, createSubnet),
			"DescribeSubnets":           op(s, reads, describeSubnets).ForRoles(),
			"ModifySubnetAttribute":     op(s, writes, modifySubnetAttribute),
			"DeleteSubnet":              op(s, writes|needsInstances, deleteSubnet),
			"DescribeAvailabilityZones": op(s, reads, describeZones).ForRoles(),
			"DescribeRegions":           op(s, reads, describeRegions).ForRoles(),

			"CreateInternetGateway":     op(s, writes, createInternetGateway),
			"DescribeInternetGateways":  op(s, reads, describeInternetGateways).ForRoles(),
			"AttachInternetGateway":     op(s, writes, attachInternetGateway),
			"DetachInternetGateway":     op(s, writes, detachInternetGateway),
			"DeleteInternetGateway":     op(s, writes, deleteInternetGateway),
			"DescribeVpnGateways":       op(s, reads, describeVPNGateways).ForRoles(),
			"DescribeNetworkInterfaces": op(s, reads, describeNetworkInterfaces).ForRoles(),

			"AllocateAddress":            op(s, writes, allocateAddress),
			"DescribeAddresses":          op(s, reads, describeAddresses).ForRoles(),
			"DescribeAddressesAttribute": op(s, reads, describeAddressesAttribute).ForRoles(),
			"ReleaseAddress":             op(s, writes, releaseAddress),
			"CreateNatGateway":           op(s, writes, createNATGateway),
			"DescribeNatGateways":        op(s, reads, describeNATGateways).ForRoles(),
			"DeleteNatGateway":           op(s, writes, deleteNATGateway),

			"CreateRouteTable":             op(s, writes, createRouteTable),
			"DescribeRouteTables":          op(s, reads, describeRouteTables).ForRoles(),
			"DeleteRouteTable":             op(s, writes, deleteRouteTable),
			"CreateRoute":                  op(s, writes, createRoute),
			"ReplaceRoute":                 op(s, writes, replaceRoute),
			"DeleteRoute":                  op(s, writes, deleteRoute),
			"AssociateRouteTable":          op(s, writes, associateRouteTable),
			"ReplaceRouteTableAssociation": op(s, writes, replaceRouteTableAssociation),
			"DisassociateRouteTable":       op(s, writes, disassociateRouteTable),

			"CreateSecurityGroup":           op(s, writes, createSecurityGroup),
			"DescribeSecurityGroups":        op(s, reads, describeSecurityGroups).ForRoles(),
			"DeleteSecurityGroup":           op(s, writes|needsInstances, deleteSecurityGroup),
			"AuthorizeSecurityGroupIngress": op(s, writes, ingress.authorize),
			"AuthorizeSecurityGroupEgress":  op(s, writes, egress.authorize),
			"RevokeSecurityGroupIngress":    op(s, writes, ingress.revoke),
			"RevokeSecurityGroupEgress":     op(s, writes, egress.revoke),
			"DescribeSecurityGroupRules":    op(s, reads, describeRules).ForRoles(),

			"ModifySecurityGroupRules":                   op(s, writes, modifyRules),
			"UpdateSecurityGroupRuleDescriptionsIngress": op(s, writes, ingress.updateDescriptions),
			"UpdateSecurityGroupRuleDescriptionsEgress":  op(s, writes, egress.updateDescriptions),

			"CreateKeyPair":    op(s, writes, createKeyPair),
			"ImportKeyPair":    op(s, writes, importKeyPair),
			"DescribeKeyPairs": op(s, reads, describeKeyPairs).ForRoles(),
			"DeleteKeyPair":    op(s, writes, deleteKeyPair),

			"CreatePlacementGroup":    op(s, writes, createPlacementGroup),
			"DescribePlacementGroups": op(s, reads, describePlacementGroups).ForRoles(),
			"DeletePlacementGroup":    op(s, writes, deletePlacementGroup),

			"DescribeImages":                op(s, reads|needsImages, describeImages).ForRoles(),
			"DescribeInstanceTypes":         op(s, reads, describeInstanceTypes).ForRoles(),
			"DescribeInstanceTypeOfferings": op(s, reads, describeOfferings).ForRoles(),
			"DescribeInstances":             op(s, reads|needsInstances, describeInstances).ForRoles(),
			"TerminateInstances":            query.Op(s.terminateInstances),

			"CreateTags":   op(s, writes|needsImages|needsInstances, createTags).ForRoles(),
			"DeleteTags":   op(s, writes|needsImages|needsInstances, deleteTags).ForRoles(),
			"DescribeTags": op(s, reads|needsInstances, describeTags).ForRoles(),
		},
	}
}

// access is what an operation needs.
type access int

const (
	reads access = 1 << iota
	writes
	needsImages
	needsInstances
)

// call is what one request works on.
type call struct {
	tx     *store.Tx
	region string
	// role is nil for an operator.
	role  *wire.Role
	types *instancetype.Catalog
	// tagged is the stored tags of the region, or of a narrow request's subjects, as they were before the request.
	tagged map[string]*ec2.Tagged
	// These are set only for an operation that needs them.
	images    []Image
	instances []Instance
	// retagged has the ids of the instances whose tags the request has changed.
	retagged []string
}

// common is the parameter of every operation.
type common struct{ DryRun bool }

func (c common) dryRun() error {
	if c.DryRun {
		return &query.Error{Status: http.StatusPreconditionFailed, Code: "DryRunOperation", Message: "the request would have succeeded, but DryRun is set"}
	}
	return nil
}

// narrow is a request that may be about only some resources, so that the others'
// instances and tags need not be read: each of thousands of nodes may ask about itself.
type narrow interface {
	// subjects returns their ids, or none if the request may be about any.
	subjects() []string
}

// done is the reply of an operation that has nothing to say.
type done struct{ Return bool }

// op runs an operation in one transaction. A dry run does all of the work, and rolls it back.
func op[In interface{ dryRun() error }, Out any](s *service, needs access, run func(*call, In) (Out, error)) query.Operation {
	return query.OpOn(roleNeeds[In](s, needs), func(ctx context.Context, r *wire.Request, in In) (out Out, err error) {
		err = s.within(ctx, r, needs, in, func(c *call) (err error) {
			if out, err = run(c, in); err != nil {
				return err
			}
			return in.dryRun()
		})
		return out, err
	})
}

// within reads what a request needs, and does some work in its transaction.
func (s *service) within(ctx context.Context, r *wire.Request, needs access, in any, work func(*call) error) (err error) {
	transact := s.db.View
	if needs&writes != 0 {
		transact = s.db.Update
	}
	c := &call{region: r.Region, role: r.Caller.Role, types: s.types}
	var subjects []string
	if in, ok := in.(narrow); ok {
		subjects = in.subjects()
	}
	if needs&needsImages != 0 {
		if c.images, err = s.listImages(); err != nil {
			return err
		}
	}
	if needs&needsInstances != 0 {
		if c.instances, err = s.fleet.Instances(ctx, r.Region, subjects); err != nil {
			return err
		}
		c.instances = visibleTo(c.role, c.instances)
	}
	err = transact(ctx, func(tx *store.Tx) (err error) {
		c.tx = tx
		if len(subjects) > 0 {
			c.tagged, err = ec2.TagsOf(tx, r.Region, subjects)
		} else {
			c.tagged, err = ec2.ListTags(tx, r.Region)
		}
		if err != nil {
			return err
		}
		return work(c)
	})
	if err != nil {
		return err
	}
	for _, id := range c.retagged {
		s.fleet.TagsChanged(id)
	}
	return nil
}

// owner is who creates everything.
func (c *call) owner() string { return account.ARN("iam", c.region, "root") }

func (c *call) arn(typ, id string) string { return account.ARN("ec2", c.region, typ+"/"+id) }

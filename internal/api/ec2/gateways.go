package ec2

import (
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
)

type internetGateway struct {
	InternetGatewayID, OwnerID string
	Attachments                []gatewayAttachment `reply:"attachmentSet"`
	Tags                       []account.Tag       `reply:"tagSet"`
}

type gatewayAttachment struct{ VPCID, State string }

func (c *call) toInternetGateway(g *ec2.InternetGateway) internetGateway {
	out := internetGateway{g.ID, account.ID, []gatewayAttachment{}, c.tags(g.ID)}
	if g.VPCID != "" {
		out.Attachments = append(out.Attachments, gatewayAttachment{g.VPCID, available})
	}
	return out
}

func (g internetGateway) key() string { return g.InternetGatewayID }

func (g internetGateway) attributes() attributes {
	return attributes{
		"internet-gateway-id": {g.InternetGatewayID}, "owner-id": {g.OwnerID},
		"attachment.vpc-id": query.List(g.Attachments, func(a gatewayAttachment) string { return a.VPCID }),
		"attachment.state":  query.List(g.Attachments, func(a gatewayAttachment) string { return a.State }),
	}.withTags(g.Tags)
}

type internetGatewayOutput struct{ InternetGateway internetGateway }

func createInternetGateway(c *call, in tagging) (out internetGatewayOutput, err error) {
	tags, err := in.tagsFor(account.TypeInternetGateway)
	if err != nil {
		return out, err
	}
	g, err := ec2.CreateInternetGateway(c.tx, c.region, tags)
	if err != nil {
		return out, err
	}
	out.InternetGateway = c.toInternetGateway(g)
	out.InternetGateway.Tags = tags
	return out, nil
}

type internetGatewayList struct {
	Gateways  []internetGateway `reply:"internetGatewaySet"`
	NextToken string
}

func describeInternetGateways(c *call, in struct {
	paging
	IDs []string `query:"InternetGatewayId"`
}) (out internetGatewayList, err error) {
	all, err := ec2.ListInternetGateways(c.tx, c.region)
	if err != nil {
		return out, err
	}
	out.Gateways, out.NextToken, err = describe(in.paging, query.List(all, c.toInternetGateway), byID[internetGateway](c, account.TypeInternetGateway, in.IDs))
	return out, err
}

type gatewayAndVPC struct {
	common
	InternetGatewayID, VPCID string `query:",required"`
}

func attachInternetGateway(c *call, in gatewayAndVPC) (done, error) {
	return done{true}, ec2.AttachInternetGateway(c.tx, c.region, in.InternetGatewayID, in.VPCID)
}

func detachInternetGateway(c *call, in gatewayAndVPC) (done, error) {
	return done{true}, ec2.DetachInternetGateway(c.tx, c.region, in.InternetGatewayID, in.VPCID)
}

func deleteInternetGateway(c *call, in struct {
	common
	InternetGatewayID string `query:",required"`
}) (done, error) {
	return done{true}, ec2.DeleteInternetGateway(c.tx, c.region, in.InternetGatewayID)
}

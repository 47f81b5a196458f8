package ec2

import (
	"context"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

const (
	shuttingDown = "shutting-down"
	terminated   = "terminated"
)

type state struct {
	Code int
	Name string
}

func toState(name string) state {
	return state{map[string]int{"pending": 0, "running": 16, shuttingDown: 32, terminated: 48}[name], name}
}

type instance struct {
	InstanceID, InstanceType, ImageID, KeyName, Architecture string
	SubnetID, VPCID, PrivateDNSName, PrivateIPAddress        string
	InstanceLifecycle, Reason                                string
	InstanceState                                            state
	LaunchTime                                               time.Time
	Placement                                                struct{ AvailabilityZone, AvailabilityZoneID string }
	IamInstanceProfile                                       *profile
	Groups                                                   []groupName   `reply:"groupSet"`
	Tags                                                     []account.Tag `reply:"tagSet"`
}

type profile struct{ ARN string }

// toInstance leaves out what it would take from a subnet or a group that has since been deleted.
func (c *call) toInstance(i Instance, subnets map[string]*ec2.Subnet, groupNames map[string]string) instance {
	t, _ := c.types.Get(i.Type)
	out := instance{
		InstanceID: i.ID, InstanceType: i.Type, ImageID: i.ImageID, KeyName: i.KeyName, Architecture: t.Architecture,
		SubnetID: i.SubnetID, PrivateDNSName: i.Hostname, PrivateIPAddress: i.PrivateIP,
		Reason: i.Reason, InstanceState: toState(i.State), LaunchTime: i.LaunchedAt,
		Groups: query.List(i.SecurityGroupIDs, func(id string) groupName { return groupName{id, groupNames[id]} }),
		Tags:   account.SortedTags(c.instanceTags(i).Tags),
	}
	if s := subnets[i.SubnetID]; s != nil {
		out.VPCID, out.Placement.AvailabilityZone, out.Placement.AvailabilityZoneID = s.VPCID, s.Zone, s.ZoneID
	}
	if i.Spot {
		out.InstanceLifecycle = "spot"
	}
	if i.ProfileARN != "" {
		out.IamInstanceProfile = &profile{i.ProfileARN}
	}
	return out
}

func (i instance) key() string { return i.InstanceID }

func (i instance) attributes() attributes {
	var profiles []string
	if i.IamInstanceProfile != nil {
		profiles = []string{i.IamInstanceProfile.ARN}
	}
	return attributes{
		"instance-id": {i.InstanceID}, "instance-type": {i.InstanceType}, "image-id": {i.ImageID}, "key-name": {i.KeyName},
		"architecture": {i.Architecture}, "subnet-id": {i.SubnetID}, "vpc-id": {i.VPCID},
		"private-dns-name": {i.PrivateDNSName}, "private-ip-address": {i.PrivateIPAddress},
		"instance-lifecycle": {i.InstanceLifecycle}, "reason": {i.Reason}, "iam-instance-profile.arn": profiles,
		"instance-state-name": {i.InstanceState.Name}, "instance-state-code": number(i.InstanceState.Code),
		"availability-zone": {i.Placement.AvailabilityZone}, "availability-zone-id": {i.Placement.AvailabilityZoneID},
		"launch-time":         {i.LaunchTime.UTC().Format(query.TimeLayout)},
		"instance.group-id":   query.List(i.Groups, func(g groupName) string { return g.GroupID }),
		"instance.group-name": query.List(i.Groups, func(g groupName) string { return g.GroupName }),
	}.withTags(i.Tags)
}

type reservation struct {
	ReservationID, OwnerID string
	Instances              []instance `reply:"instancesSet"`
}

type reservationList struct {
	Reservations []reservation `reply:"reservationSet"`
	NextToken    string
}

type instanceSearch struct {
	paging
	IDs []string `query:"InstanceId"`
}

func (in instanceSearch) subjects() []string {
	if len(in.IDs) > 0 {
		return in.IDs
	}
	return in.plainValues("instance-id")
}

// describeInstances gives each instance a reservation of its own.
func describeInstances(c *call, in instanceSearch) (out reservationList, err error) {
	allSubnets, err := ec2.ListSubnets(c.tx, c.region)
	if err != nil {
		return out, err
	}
	allGroups, err := ec2.ListSecurityGroups(c.tx, c.region)
	if err != nil {
		return out, err
	}
	subnets, groupNames := map[string]*ec2.Subnet{}, map[string]string{}
	for _, s := range allSubnets {
		subnets[s.ID] = s
	}
	for _, g := range allGroups {
		groupNames[g.ID] = g.Name
	}
	all := query.List(c.instances, func(i Instance) instance { return c.toInstance(i, subnets, groupNames) })
	all, out.NextToken, err = describe(in.paging, all, byID[instance](c, account.TypeInstance, in.IDs))
	out.Reservations = query.List(all, func(i instance) reservation {
		return reservation{"r-" + strings.TrimPrefix(i.InstanceID, "i-"), account.ID, []instance{i}}
	})
	return out, err
}

type stateChange struct {
	InstanceID                  string
	CurrentState, PreviousState state
}

type stateChanges struct {
	Instances []stateChange `reply:"instancesSet"`
}

func (s *service) terminateInstances(ctx context.Context, r *wire.Request, in struct {
	common
	IDs []string `query:"InstanceId,required"`
}) (out stateChanges, err error) {
	all, err := s.fleet.Instances(ctx, r.Region, in.IDs)
	if err != nil {
		return out, err
	}
	id := func(i Instance) string { return i.ID }
	chosen, err := choose(visibleTo(r.Caller.Role, all), selector[Instance]{in.IDs, id, func(id string) error { return account.Missing(account.TypeInstance, r.Region, id) }})
	if err != nil {
		return out, err
	}
	if err := in.dryRun(); err != nil {
		return out, err
	}
	if err := s.fleet.Terminate(ctx, r.Region, query.List(chosen, id)); err != nil {
		return out, recode(err, fault.KindNotFound, instanceNotFound)
	}
	out.Instances = query.List(chosen, func(i Instance) stateChange {
		current := shuttingDown
		if i.State == terminated {
			current = terminated
		}
		return stateChange{i.ID, toState(current), toState(i.State)}
	})
	return out, nil
}

package awstypes

import (
	"cmp"
	"maps"
	"net/netip"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// plainRecord is a type that no other API shows: a resource is its properties and no more.
type plainRecord struct {
	name, what string
	identifier []string
	ref        string
	stackOnly  bool
	properties schema.Properties
	// outputs, if set, returns the read-only properties of a new resource.
	outputs func(region string, written values) values
	// follow, if set, returns those read-only properties that follow from others, at every change.
	follow func(written values) values
}

// values are a plain record's properties, which its schema has checked.
type values map[string]any

func (v values) text(name string) string {
	text, _ := v[name].(string)
	return text
}

func plainRecords() (types []resource.Type) {
	for _, r := range append(networkRecords(), otherRecords()...) {
		types = append(types, resource.Type{
			Schema: schema.Schema{
				Name: r.name, Description: "A record of " + r.what + ".",
				Identifier: r.identifier, Ref: r.ref, StackOnly: r.stackOnly, Properties: r.properties,
			},
			Handler: resource.Stored[values]{OnCreate: r.create, OnUpdate: r.update},
		})
	}
	return types
}

func (r plainRecord) create(tx *store.Tx, call resource.Call, p *values) error {
	if r.outputs != nil {
		maps.Copy(*p, r.outputs(call.Region, *p))
	}
	return r.update(tx, call, nil, p)
}

func (r plainRecord) update(tx *store.Tx, call resource.Call, _, p *values) error {
	if r.follow != nil {
		maps.Copy(*p, r.follow(*p))
	}
	return p.checkReferences(tx, call.Region)
}

// checkReferences looks for what the properties name, where that is of a kind that Muster keeps.
func (v values) checkReferences(tx *store.Tx, region string) (err error) {
	if id := v.text("VpcId"); id != "" {
		err = errorOf(ec2.GetVPC(tx, region, id))
	}
	if id := v.text("SubnetId"); id != "" {
		err = cmp.Or(err, errorOf(ec2.GetSubnet(tx, region, id)))
	}
	if block := v.text("Ipv6CidrBlock"); block != "" {
		err = cmp.Or(err, checkIPv6Block(block))
	}
	return err
}

func checkIPv6Block(text string) error {
	if block, err := netip.ParsePrefix(text); err != nil || !block.Addr().Is6() {
		return fault.Invalid("Ipv6CidrBlock", "%.100q must be an IPv6 range, such as 2001:db8::/64", text)
	}
	return nil
}

// withID returns the outputs of a record whose only one is an id in EC2's form.
func withID(prefix string) func(string, values) values {
	return func(string, values) values { return values{"Id": ids.EC2(prefix)} }
}

// unroutedAddress returns an address in 240.0.0.0/4, which is nobody's.
func unroutedAddress() string {
	b := [4]byte(ids.Bytes(4))
	b[0] = 240 | b[0]&7
	return netip.AddrFrom4(b).String()
}

func networkRecords() []plainRecord {
	text, list, flag, count := schema.String(), schema.Strings(), schema.Boolean(), schema.Integer()
	return []plainRecord{{
		name: "AWS::EC2::EgressOnlyInternetGateway", what: "a VPC's way out for IPv6", identifier: []string{"Id"},
		properties: schema.Properties{"Id": output(), "VpcId": parent(), "Tags": schema.TagList()},
		outputs:    withID("eigw"),
	}, {
		name: "AWS::EC2::EIP", what: "a public address", identifier: []string{"PublicIp", "AllocationId"}, ref: "PublicIp",
		properties: schema.Properties{
			"PublicIp": output(), "AllocationId": output(), "Address": fixed(), "IpamPoolId": fixed(), "NetworkBorderGroup": fixed(),
			"TransferAddress": fixed(), "Domain": text, "InstanceId": text, "PublicIpv4Pool": text, "Tags": schema.TagList(),
		},
		outputs: func(_ string, v values) values {
			return values{"PublicIp": cmp.Or(v.text("Address"), v.text("TransferAddress"), unroutedAddress()), "AllocationId": ids.EC2("eipalloc")}
		},
	}, {
		name: "AWS::EC2::FlowLog", what: "a wish to log a network's traffic", identifier: []string{"Id"},
		properties: schema.Properties{
			"Id": output(), "ResourceId": parent(), "ResourceType": parent(), "DeliverCrossAccountRole": fixed(), "DeliverLogsPermissionArn": fixed(),
			"LogDestination": fixed(), "LogFormat": fixed(), "LogGroupName": fixed(), "MaxAggregationInterval": count.CreateOnly(),
			"LogDestinationType": schema.Enum("cloud-watch-logs", "s3", "kinesis-data-firehose").CreateOnly(),
			"TrafficType":        schema.Enum("ACCEPT", "ALL", "REJECT").CreateOnly(),
			"DestinationOptions": schema.Object(schema.Properties{"FileFormat": text, "HiveCompatiblePartitions": flag, "PerHourPartition": flag}).CreateOnly(),
			"Tags":               schema.TagList(),
		},
		outputs: withID("fl"),
	}, {
		name: "AWS::EC2::NatGateway", what: "a subnet's way out", identifier: []string{"NatGatewayId"},
		properties: schema.Properties{
			"NatGatewayId": output(), "EniId": output(), "AutoProvisionZones": output(), "AutoScalingIps": output(), "RouteTableId": output(),
			"AllocationId": fixed(), "PrivateIpAddress": fixed(), "SubnetId": fixed(), "VpcId": fixed(),
			"AvailabilityMode": schema.Enum("zonal", "regional").CreateOnly(), "ConnectivityType": schema.Enum("public", "private").CreateOnly(),
			"AvailabilityZoneAddresses": schema.List(schema.Object(schema.Properties{
				"AllocationIds": list.Required(), "AvailabilityZone": text, "AvailabilityZoneId": text,
			})),
			"MaxDrainDurationSeconds": count, "SecondaryAllocationIds": list, "SecondaryPrivateIpAddressCount": count,
			"SecondaryPrivateIpAddresses": list, "Tags": schema.TagList(),
		},
		outputs: func(_ string, v values) values {
			if v.text("AvailabilityMode") == "regional" {
				return values{"NatGatewayId": ids.EC2("nat"), "RouteTableId": ids.EC2("rtb"), "AutoProvisionZones": "enabled", "AutoScalingIps": "enabled"}
			}
			return values{"NatGatewayId": ids.EC2("nat"), "EniId": ids.EC2("eni")}
		},
	}, {
		name: "AWS::EC2::SubnetCidrBlock", what: "a subnet's IPv6 range", identifier: []string{"Id"},
		properties: schema.Properties{
			"Id": output(), "IpSource": output(), "Ipv6AddressAttribute": output(),
			"SubnetId": parent(), "Ipv6CidrBlock": fixed(), "Ipv6IpamPoolId": fixed(), "Ipv6NetmaskLength": count.CreateOnly(),
		},
		outputs: func(string, values) values {
			return values{"Id": ids.EC2("subnet-cidr-assoc"), "IpSource": "amazon", "Ipv6AddressAttribute": "public"}
		},
	}, {
		name: "AWS::EC2::VPCEndpoint", what: "a private way to a service", identifier: []string{"Id"},
		properties: schema.Properties{
			"Id": output(), "CreationTimestamp": output(), "DnsEntries": list.ReadOnly(), "NetworkInterfaceIds": list.ReadOnly(),
			"VpcId": parent(), "ResourceConfigurationArn": fixed(), "ServiceName": fixed(), "ServiceNetworkArn": fixed(), "ServiceRegion": fixed(),
			"VpcEndpointType": schema.Enum("Interface", "Gateway", "GatewayLoadBalancer", "ServiceNetwork", "Resource").CreateOnly(),
			"DnsOptions": schema.Object(schema.Properties{
				"DnsRecordIpType": text, "PrivateDnsOnlyForInboundResolverEndpoint": text,
				"PrivateDnsPreference": fixed(), "PrivateDnsSpecifiedDomains": list.CreateOnly(),
			}),
			"IpAddressType": text, "PolicyDocument": schema.Document(), "PrivateDnsEnabled": flag,
			"RouteTableIds": list, "SecurityGroupIds": list, "SubnetIds": list, "Tags": schema.TagList(),
		},
		outputs: func(_ string, v values) values {
			id, entries, interfaces := ids.EC2("vpce"), []string{}, []string{}
			if v.text("VpcEndpointType") == "Interface" { // an entry is a hosted zone's id and a name
				entries, interfaces = []string{"Z" + ids.Upper(13) + ":" + id + ".vpce.invalid"}, []string{ids.EC2("eni")}
			}
			return values{"Id": id, "CreationTimestamp": time.Now().UTC().Format(time.RFC3339), "DnsEntries": entries, "NetworkInterfaceIds": interfaces}
		},
	}}
}

func otherRecords() []plainRecord {
	text, list, flag := schema.String(), schema.Strings(), schema.Boolean()
	logsARN := func(region, kind, name string) string { return account.ARN("logs", region, kind+":"+name) }
	deliveryName := parent().Pattern(`[\w-]{1,60}`, "1 to 60 letters, digits, hyphens and underscores")
	return []plainRecord{{
		name: "AWS::Logs::LogGroup", what: "a log group", identifier: []string{"LogGroupName"},
		properties: schema.Properties{
			"Arn": output(), "LogGroupName": generatedName(512).Pattern(`[.\-_/#A-Za-z0-9]+`, "letters, digits and any of ._/#-"),
			"BearerTokenAuthenticationEnabled": flag, "DataProtectionPolicy": schema.Document(), "DeletionProtectionEnabled": flag,
			"FieldIndexPolicies": schema.List(schema.Document()), "KmsKeyId": text, "ResourcePolicyDocument": schema.Document(),
			"LogGroupClass":   schema.Enum("STANDARD", "INFREQUENT_ACCESS", "DELIVERY"),
			"RetentionInDays": schema.Integer().Range(1, 3653), "Tags": schema.TagList(),
		},
		outputs: func(region string, v values) values {
			return values{"Arn": logsARN(region, "log-group", v.text("LogGroupName")+":*")}
		},
	}, {
		name: "AWS::Logs::DeliverySource", what: "a source of logs", identifier: []string{"Name"},
		properties: schema.Properties{
			"Arn": output(), "ResourceArns": list.ReadOnly().Varies(), "Service": output().Varies(),
			"Name": deliveryName, "LogType": text, "ResourceArn": text, "Tags": schema.TagList(),
		},
		outputs: func(region string, v values) values {
			return values{"Arn": logsARN(region, "delivery-source", v.text("Name"))}
		},
		follow: func(v values) values {
			return values{"ResourceArns": without([]string{v.text("ResourceArn")}, []string{""}), "Service": serviceOf(v.text("ResourceArn"))}
		},
	}, {
		name: "AWS::Logs::DeliveryDestination", what: "a destination for logs", identifier: []string{"Name"},
		properties: schema.Properties{
			"Arn": output(), "Name": deliveryName, "DeliveryDestinationType": fixed(), "DestinationResourceArn": fixed(), "OutputFormat": fixed(),
			"DeliveryDestinationPolicy": schema.Object(schema.Properties{"DeliveryDestinationName": text, "DeliveryDestinationPolicy": schema.Document()}),
			"Tags":                      schema.TagList(),
		},
		outputs: func(region string, v values) values {
			return values{"Arn": logsARN(region, "delivery-destination", v.text("Name"))}
		},
	}, {
		name: "AWS::Logs::Delivery", what: "a link from a source of logs to a destination", identifier: []string{"DeliveryId"},
		properties: schema.Properties{
			"Arn": output(), "DeliveryId": output(), "DeliveryDestinationType": output(),
			"DeliveryDestinationArn": parent(), "DeliverySourceName": parent(), "FieldDelimiter": text, "RecordFields": list,
			"S3EnableHiveCompatiblePath": flag, "S3SuffixPath": text, "Tags": schema.TagList(),
		},
		outputs: func(region string, _ values) values {
			id := ids.Upper(16)
			return values{"DeliveryId": id, "Arn": logsARN(region, "delivery", id), "DeliveryDestinationType": "CWL"}
		},
	}, {
		name: "AWS::SSM::Document", what: "a document, which nothing runs", identifier: []string{"Name"},
		properties: schema.Properties{
			"Name": generatedName(128).Pattern(`[\w.-]{3,}`, "three or more letters, digits and any of _.-"), "DocumentType": fixed(),
			"Content": schema.Any().Required(), "DocumentFormat": schema.Enum("YAML", "JSON", "TEXT"),
			"Attachments": schema.List(schema.Object(schema.Properties{"Key": text, "Name": text, "Values": list})),
			"Requires":    schema.List(schema.Object(schema.Properties{"Name": text, "Version": text})),
			"TargetType":  text, "UpdateMethod": schema.Enum("Replace", "NewVersion"), "VersionName": text, "Tags": schema.TagList(),
		},
	}, {
		name: "AWS::Lambda::Permission", what: "leave to call a function", identifier: []string{"FunctionName", "Id"}, ref: "Id",
		properties: schema.Properties{
			"Id": output(), "Action": parent(), "FunctionName": parent(), "Principal": parent(), "EventSourceToken": fixed(),
			"FunctionUrlAuthType": schema.Enum("AWS_IAM", "NONE").CreateOnly(), "InvokedViaFunctionUrl": flag.CreateOnly(),
			"PrincipalOrgID": fixed(), "SourceAccount": fixed(), "SourceArn": fixed(),
		},
		outputs: func(string, values) values { return values{"Id": uuid.NewString()} },
	}, {
		name: "AWS::CDK::Metadata", what: "the libraries that wrote a template", identifier: []string{"Id"}, stackOnly: true,
		properties: schema.Properties{"Id": output(), "Analytics": text, "Modules": text},
		outputs:    func(string, values) values { return values{"Id": uuid.NewString()} },
	}, {
		name: "AWS::CloudFormation::WaitConditionHandle", what: "an address for signals, at which nothing listens", identifier: []string{"Id"}, stackOnly: true,
		properties: schema.Properties{"Id": output()},
		outputs:    func(string, values) values { return values{"Id": "https://wait-condition.invalid/" + uuid.NewString()} },
	}}
}

// serviceOf returns the third part of an ARN.
func serviceOf(arn string) string {
	if parts := strings.SplitN(arn, ":", 4); len(parts) == 4 {
		return parts[2]
	}
	return ""
}

package ec2

import (
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
)

// LaunchTemplateData is the content of a launch template version: every field
// that EC2 takes, so that it can be given back as written. The JSON names are
// EC2's and CloudFormation's; the other tags are where EC2's wire names differ.
type LaunchTemplateData struct {
	KernelID           string `json:"KernelId,omitempty"`
	EbsOptimized       *bool  `json:"EbsOptimized,omitempty"`
	IamInstanceProfile *struct {
		ARN  string `json:"Arn,omitempty"`
		Name string `json:"Name,omitempty"`
	} `json:"IamInstanceProfile,omitempty"`
	BlockDeviceMappings []BlockDeviceMapping `json:"BlockDeviceMappings,omitempty" query:"BlockDeviceMapping" reply:"blockDeviceMappingSet"`
	NetworkInterfaces   []NetworkInterface   `json:"NetworkInterfaces,omitempty" query:"NetworkInterface" reply:"networkInterfaceSet"`
	ImageID             string               `json:"ImageId,omitempty"`
	InstanceType        string               `json:"InstanceType,omitempty"`
	KeyName             string               `json:"KeyName,omitempty"`
	Monitoring          *struct {
		Enabled           *bool    `json:"Enabled,omitempty"`
		MetricCategoryIDs []string `json:"MetricCategoryIds,omitempty" query:"MetricCategoryId" reply:"metricCategoryIdSet"`
	} `json:"Monitoring,omitempty"`
	Placement *struct {
		AvailabilityZone     string `json:"AvailabilityZone,omitempty"`
		AvailabilityZoneID   string `json:"AvailabilityZoneId,omitempty"`
		Affinity             string `json:"Affinity,omitempty"`
		GroupName            string `json:"GroupName,omitempty"`
		HostID               string `json:"HostId,omitempty"`
		Tenancy              string `json:"Tenancy,omitempty"`
		SpreadDomain         string `json:"SpreadDomain,omitempty"`
		HostResourceGroupARN string `json:"HostResourceGroupArn,omitempty"`
		PartitionNumber      *int32 `json:"PartitionNumber,omitempty"`
		GroupID              string `json:"GroupId,omitempty"`
	} `json:"Placement,omitempty"`
	RAMDiskID                         string             `json:"RamDiskId,omitempty"`
	DisableAPITermination             *bool              `json:"DisableApiTermination,omitempty"`
	InstanceInitiatedShutdownBehavior string             `json:"InstanceInitiatedShutdownBehavior,omitempty"`
	UserData                          string             `json:"UserData,omitempty"`
	TagSpecifications                 []TagSpecification `json:"TagSpecifications,omitempty" query:"TagSpecification" reply:"tagSpecificationSet"`
	ElasticGpuSpecifications          []struct {
		Type string `json:"Type,omitempty"`
	} `json:"ElasticGpuSpecifications,omitempty" query:"ElasticGpuSpecification" reply:"elasticGpuSpecificationSet"`
	ElasticInferenceAccelerators []struct {
		Type  string `json:"Type,omitempty"`
		Count *int32 `json:"Count,omitempty"`
	} `json:"ElasticInferenceAccelerators,omitempty" query:"ElasticInferenceAccelerator" reply:"elasticInferenceAcceleratorSet"`
	SecurityGroupIDs      []string `json:"SecurityGroupIds,omitempty" query:"SecurityGroupId" reply:"securityGroupIdSet"`
	SecurityGroups        []string `json:"SecurityGroups,omitempty" query:"SecurityGroup" reply:"securityGroupSet"`
	InstanceMarketOptions *struct {
		MarketType  string `json:"MarketType,omitempty"`
		SpotOptions *struct {
			MaxPrice                     string     `json:"MaxPrice,omitempty"`
			SpotInstanceType             string     `json:"SpotInstanceType,omitempty"`
			BlockDurationMinutes         *int32     `json:"BlockDurationMinutes,omitempty"`
			ValidUntil                   *time.Time `json:"ValidUntil,omitempty"`
			InstanceInterruptionBehavior string     `json:"InstanceInterruptionBehavior,omitempty"`
		} `json:"SpotOptions,omitempty"`
	} `json:"InstanceMarketOptions,omitempty"`
	CreditSpecification *struct {
		CPUCredits string `json:"CpuCredits,omitempty"`
	} `json:"CreditSpecification,omitempty"`
	CPUOptions *struct {
		CoreCount            *int32 `json:"CoreCount,omitempty"`
		ThreadsPerCore       *int32 `json:"ThreadsPerCore,omitempty"`
		AmdSevSnp            string `json:"AmdSevSnp,omitempty"`
		NestedVirtualization string `json:"NestedVirtualization,omitempty"`
	} `json:"CpuOptions,omitempty"`
	CapacityReservationSpecification *struct {
		CapacityReservationPreference string `json:"CapacityReservationPreference,omitempty"`
		CapacityReservationTarget     *struct {
			CapacityReservationID               string `json:"CapacityReservationId,omitempty"`
			CapacityReservationResourceGroupARN string `json:"CapacityReservationResourceGroupArn,omitempty"`
		} `json:"CapacityReservationTarget,omitempty"`
	} `json:"CapacityReservationSpecification,omitempty"`
	LicenseSpecifications []struct {
		LicenseConfigurationARN string `json:"LicenseConfigurationArn,omitempty"`
	} `json:"LicenseSpecifications,omitempty" query:"LicenseSpecification" reply:"licenseSet"`
	HibernationOptions *struct {
		Configured *bool `json:"Configured,omitempty"`
	} `json:"HibernationOptions,omitempty"`
	MetadataOptions *struct {
		HTTPTokens              string `json:"HttpTokens,omitempty"`
		HTTPPutResponseHopLimit *int32 `json:"HttpPutResponseHopLimit,omitempty"`
		HTTPEndpoint            string `json:"HttpEndpoint,omitempty"`
		HTTPProtocolIPv6        string `json:"HttpProtocolIpv6,omitempty"`
		InstanceMetadataTags    string `json:"InstanceMetadataTags,omitempty"`
	} `json:"MetadataOptions,omitempty"`
	EnclaveOptions *struct {
		Enabled *bool `json:"Enabled,omitempty"`
	} `json:"EnclaveOptions,omitempty"`
	InstanceRequirements  *InstanceRequirements `json:"InstanceRequirements,omitempty"`
	PrivateDNSNameOptions *struct {
		HostnameType                    string `json:"HostnameType,omitempty"`
		EnableResourceNameDNSARecord    *bool  `json:"EnableResourceNameDnsARecord,omitempty"`
		EnableResourceNameDNSAAAARecord *bool  `json:"EnableResourceNameDnsAAAARecord,omitempty"`
	} `json:"PrivateDnsNameOptions,omitempty"`
	MaintenanceOptions *struct {
		AutoRecovery string `json:"AutoRecovery,omitempty"`
	} `json:"MaintenanceOptions,omitempty"`
	DisableAPIStop *bool `json:"DisableApiStop,omitempty"`
	Operator       *struct {
		Principal string `json:"Principal,omitempty"`
	} `json:"Operator,omitempty"`
	NetworkPerformanceOptions *struct {
		BandwidthWeighting string `json:"BandwidthWeighting,omitempty"`
	} `json:"NetworkPerformanceOptions,omitempty"`
	SecondaryInterfaces []struct {
		DeleteOnTermination *bool  `json:"DeleteOnTermination,omitempty"`
		DeviceIndex         *int32 `json:"DeviceIndex,omitempty"`
		PrivateIPAddresses  []struct {
			PrivateIPAddress string `json:"PrivateIpAddress,omitempty"`
		} `json:"PrivateIpAddresses,omitempty" query:"PrivateIpAddress" reply:"privateIpAddressesSet"`
		PrivateIPAddressCount *int32 `json:"PrivateIpAddressCount,omitempty"`
		SecondarySubnetID     string `json:"SecondarySubnetId,omitempty"`
		InterfaceType         string `json:"InterfaceType,omitempty"`
		NetworkCardIndex      *int32 `json:"NetworkCardIndex,omitempty"`
	} `json:"SecondaryInterfaces,omitempty" query:"SecondaryInterface" reply:"secondaryInterfaceSet"`
}

// BlockDeviceMapping is a disk of a launch template.
type BlockDeviceMapping struct {
	DeviceName  string `json:"DeviceName,omitempty"`
	VirtualName string `json:"VirtualName,omitempty"`
	Ebs         *struct {
		Encrypted                *bool  `json:"Encrypted,omitempty"`
		DeleteOnTermination      *bool  `json:"DeleteOnTermination,omitempty"`
		Iops                     *int32 `json:"Iops,omitempty"`
		KmsKeyID                 string `json:"KmsKeyId,omitempty"`
		SnapshotID               string `json:"SnapshotId,omitempty"`
		VolumeSize               *int32 `json:"VolumeSize,omitempty"`
		VolumeType               string `json:"VolumeType,omitempty"`
		Throughput               *int32 `json:"Throughput,omitempty"`
		VolumeInitializationRate *int32 `json:"VolumeInitializationRate,omitempty"`
		EbsCardIndex             *int32 `json:"EbsCardIndex,omitempty"`
	} `json:"Ebs,omitempty"`
	NoDevice *string `json:"NoDevice,omitempty"`
}

// NetworkInterface is a network interface of a launch template.
type NetworkInterface struct {
	AssociateCarrierIPAddress *bool    `json:"AssociateCarrierIpAddress,omitempty"`
	AssociatePublicIPAddress  *bool    `json:"AssociatePublicIpAddress,omitempty"`
	DeleteOnTermination       *bool    `json:"DeleteOnTermination,omitempty"`
	Description               string   `json:"Description,omitempty"`
	DeviceIndex               *int32   `json:"DeviceIndex,omitempty"`
	Groups                    []string `json:"Groups,omitempty" query:"SecurityGroupId" reply:"groupSet>groupId"`
	InterfaceType             string   `json:"InterfaceType,omitempty"`
	IPv6AddressCount          *int32   `json:"Ipv6AddressCount,omitempty"`
	IPv6Addresses             []struct {
		IPv6Address string `json:"Ipv6Address,omitempty"`
	} `json:"Ipv6Addresses,omitempty" reply:"ipv6AddressesSet"`
	NetworkInterfaceID string `json:"NetworkInterfaceId,omitempty"`
	PrivateIPAddress   string `json:"PrivateIpAddress,omitempty"`
	PrivateIPAddresses []struct {
		Primary          *bool  `json:"Primary,omitempty"`
		PrivateIPAddress string `json:"PrivateIpAddress,omitempty"`
	} `json:"PrivateIpAddresses,omitempty" reply:"privateIpAddressesSet"`
	SecondaryPrivateIPAddressCount *int32 `json:"SecondaryPrivateIpAddressCount,omitempty"`
	SubnetID                       string `json:"SubnetId,omitempty"`
	NetworkCardIndex               *int32 `json:"NetworkCardIndex,omitempty"`
	IPv4Prefixes                   []struct {
		IPv4Prefix string `json:"Ipv4Prefix,omitempty"`
	} `json:"Ipv4Prefixes,omitempty" query:"Ipv4Prefix" reply:"ipv4PrefixSet"`
	IPv4PrefixCount *int32 `json:"Ipv4PrefixCount,omitempty"`
	IPv6Prefixes    []struct {
		IPv6Prefix string `json:"Ipv6Prefix,omitempty"`
	} `json:"Ipv6Prefixes,omitempty" query:"Ipv6Prefix" reply:"ipv6PrefixSet"`
	IPv6PrefixCount     *int32 `json:"Ipv6PrefixCount,omitempty"`
	PrimaryIPv6         *bool  `json:"PrimaryIpv6,omitempty"`
	EnaSrdSpecification *struct {
		EnaSrdEnabled          *bool `json:"EnaSrdEnabled,omitempty"`
		EnaSrdUDPSpecification *struct {
			EnaSrdUDPEnabled *bool `json:"EnaSrdUdpEnabled,omitempty"`
		} `json:"EnaSrdUdpSpecification,omitempty"`
	} `json:"EnaSrdSpecification,omitempty"`
	ConnectionTrackingSpecification *struct {
		TCPEstablishedTimeout *int32 `json:"TcpEstablishedTimeout,omitempty"`
		UDPStreamTimeout      *int32 `json:"UdpStreamTimeout,omitempty"`
		UDPTimeout            *int32 `json:"UdpTimeout,omitempty"`
	} `json:"ConnectionTrackingSpecification,omitempty"`
	EnaQueueCount *int32 `json:"EnaQueueCount,omitempty"`
}

// TagSpecification is the tags for one type of resource.
type TagSpecification struct {
	ResourceType string        `json:"ResourceType,omitempty"`
	Tags         []account.Tag `json:"Tags,omitempty" query:"Tag" reply:"tagSet"`
}

// InstanceRequirements chooses instance types by their attributes.
type InstanceRequirements struct {
	VCPUCount                                      *Range[int32]   `json:"VCpuCount,omitempty"`
	MemoryMiB                                      *Range[int32]   `json:"MemoryMiB,omitempty"`
	CPUManufacturers                               []string        `json:"CpuManufacturers,omitempty" query:"CpuManufacturer" reply:"cpuManufacturerSet"`
	MemoryGiBPerVCPU                               *Range[float64] `json:"MemoryGiBPerVCpu,omitempty"`
	ExcludedInstanceTypes                          []string        `json:"ExcludedInstanceTypes,omitempty" query:"ExcludedInstanceType" reply:"excludedInstanceTypeSet"`
	InstanceGenerations                            []string        `json:"InstanceGenerations,omitempty" query:"InstanceGeneration" reply:"instanceGenerationSet"`
	SpotMaxPricePercentageOverLowestPrice          *int32          `json:"SpotMaxPricePercentageOverLowestPrice,omitempty"`
	OnDemandMaxPricePercentageOverLowestPrice      *int32          `json:"OnDemandMaxPricePercentageOverLowestPrice,omitempty"`
	BareMetal                                      string          `json:"BareMetal,omitempty"`
	BurstablePerformance                           string          `json:"BurstablePerformance,omitempty"`
	RequireHibernateSupport                        *bool           `json:"RequireHibernateSupport,omitempty"`
	NetworkInterfaceCount                          *Range[int32]   `json:"NetworkInterfaceCount,omitempty"`
	LocalStorage                                   string          `json:"LocalStorage,omitempty"`
	LocalStorageTypes                              []string        `json:"LocalStorageTypes,omitempty" query:"LocalStorageType" reply:"localStorageTypeSet"`
	TotalLocalStorageGB                            *Range[float64] `json:"TotalLocalStorageGB,omitempty"`
	BaselineEbsBandwidthMbps                       *Range[int32]   `json:"BaselineEbsBandwidthMbps,omitempty"`
	AcceleratorTypes                               []string        `json:"AcceleratorTypes,omitempty" query:"AcceleratorType" reply:"acceleratorTypeSet"`
	AcceleratorCount                               *Range[int32]   `json:"AcceleratorCount,omitempty"`
	AcceleratorManufacturers                       []string        `json:"AcceleratorManufacturers,omitempty" query:"AcceleratorManufacturer" reply:"acceleratorManufacturerSet"`
	AcceleratorNames                               []string        `json:"AcceleratorNames,omitempty" query:"AcceleratorName" reply:"acceleratorNameSet"`
	AcceleratorTotalMemoryMiB                      *Range[int32]   `json:"AcceleratorTotalMemoryMiB,omitempty"`
	NetworkBandwidthGbps                           *Range[float64] `json:"NetworkBandwidthGbps,omitempty"`
	AllowedInstanceTypes                           []string        `json:"AllowedInstanceTypes,omitempty" query:"AllowedInstanceType" reply:"allowedInstanceTypeSet"`
	MaxSpotPriceAsPercentageOfOptimalOnDemandPrice *int32          `json:"MaxSpotPriceAsPercentageOfOptimalOnDemandPrice,omitempty"`
	BaselinePerformanceFactors                     *struct {
		CPU *struct {
			References []struct {
				InstanceFamily string `json:"InstanceFamily,omitempty"`
			} `json:"References,omitempty" query:"Reference" reply:"referenceSet"`
		} `json:"Cpu,omitempty"`
	} `json:"BaselinePerformanceFactors,omitempty"`
	RequireEncryptionInTransit *bool `json:"RequireEncryptionInTransit,omitempty"`
}

// Range is a pair of optional bounds.
type Range[N int32 | float64] struct {
	Min *N `json:"Min,omitempty"`
	Max *N `json:"Max,omitempty"`
}

package filesystem

// FSxSpec is the settings of an FSx file system, by the API's names. None has any effect.
type FSxSpec struct {
	StorageCapacity       int          `json:"StorageCapacity,omitempty"`
	StorageType           string       `json:"StorageType,omitempty"`
	SubnetIDs             []string     `json:"SubnetIds,omitempty" wire:"required"`
	SecurityGroupIDs      []string     `json:"SecurityGroupIds,omitempty"`
	KMSKeyID              string       `json:"KmsKeyId,omitempty"`
	FileSystemTypeVersion string       `json:"FileSystemTypeVersion,omitempty"`
	NetworkType           string       `json:"NetworkType,omitempty"`
	LustreConfiguration   *LustreSpec  `json:"LustreConfiguration,omitempty"`
	OpenZFSConfiguration  *OpenZFSSpec `json:"OpenZFSConfiguration,omitempty"`
}

// LustreSpec is what only FSx for Lustre takes.
type LustreSpec struct {
	DeploymentType                string      `json:"DeploymentType,omitempty"`
	WeeklyMaintenanceStartTime    string      `json:"WeeklyMaintenanceStartTime,omitempty"`
	ImportPath                    string      `json:"ImportPath,omitempty"`
	ExportPath                    string      `json:"ExportPath,omitempty"`
	ImportedFileChunkSize         int         `json:"ImportedFileChunkSize,omitempty"`
	AutoImportPolicy              string      `json:"AutoImportPolicy,omitempty"`
	PerUnitStorageThroughput      int         `json:"PerUnitStorageThroughput,omitempty"`
	DailyAutomaticBackupStartTime string      `json:"DailyAutomaticBackupStartTime,omitempty"`
	AutomaticBackupRetentionDays  int         `json:"AutomaticBackupRetentionDays,omitempty"`
	CopyTagsToBackups             bool        `json:"CopyTagsToBackups,omitempty"`
	DriveCacheType                string      `json:"DriveCacheType,omitempty"`
	DataCompressionType           string      `json:"DataCompressionType,omitempty"`
	EFAEnabled                    bool        `json:"EfaEnabled,omitempty"`
	ThroughputCapacity            int         `json:"ThroughputCapacity,omitempty"`
	LogConfiguration              *LustreLogs `json:"LogConfiguration,omitempty"`
	RootSquashConfiguration       *RootSquash `json:"RootSquashConfiguration,omitempty"`
	MetadataConfiguration         *IOPS       `json:"MetadataConfiguration,omitempty"`
	DataReadCacheConfiguration    *ReadCache  `json:"DataReadCacheConfiguration,omitempty"`
}

// LustreLogs is a part of LustreSpec.
type LustreLogs struct {
	Level       string `json:"Level,omitempty" wire:"required"`
	Destination string `json:"Destination,omitempty"`
}

// RootSquash is a part of LustreSpec.
type RootSquash struct {
	RootSquash   string   `json:"RootSquash,omitempty"`
	NoSquashNIDs []string `json:"NoSquashNids,omitempty"`
}

// IOPS is a part of LustreSpec and of OpenZFSSpec.
type IOPS struct {
	Mode string `json:"Mode,omitempty"`
	IOPS int    `json:"Iops,omitempty"`
}

// ReadCache is a part of LustreSpec and of OpenZFSSpec.
type ReadCache struct {
	SizingMode string `json:"SizingMode,omitempty"`
	SizeGiB    int    `json:"SizeGiB,omitempty"`
}

// OpenZFSSpec is what only FSx for OpenZFS takes.
type OpenZFSSpec struct {
	DeploymentType                string      `json:"DeploymentType,omitempty" wire:"required"`
	ThroughputCapacity            int         `json:"ThroughputCapacity,omitempty" wire:"required"`
	WeeklyMaintenanceStartTime    string      `json:"WeeklyMaintenanceStartTime,omitempty"`
	DailyAutomaticBackupStartTime string      `json:"DailyAutomaticBackupStartTime,omitempty"`
	AutomaticBackupRetentionDays  int         `json:"AutomaticBackupRetentionDays,omitempty"`
	CopyTagsToBackups             bool        `json:"CopyTagsToBackups,omitempty"`
	CopyTagsToVolumes             bool        `json:"CopyTagsToVolumes,omitempty"`
	PreferredSubnetID             string      `json:"PreferredSubnetId,omitempty"`
	EndpointIPAddressRange        string      `json:"EndpointIpAddressRange,omitempty"`
	EndpointIPv6AddressRange      string      `json:"EndpointIpv6AddressRange,omitempty"`
	RouteTableIDs                 []string    `json:"RouteTableIds,omitempty"`
	DiskIOPSConfiguration         *IOPS       `json:"DiskIopsConfiguration,omitempty"`
	ReadCacheConfiguration        *ReadCache  `json:"ReadCacheConfiguration,omitempty"`
	RootVolumeConfiguration       *RootVolume `json:"RootVolumeConfiguration,omitempty"`
}

// RootVolume is a part of OpenZFSSpec.
type RootVolume struct {
	RecordSizeKiB       int           `json:"RecordSizeKiB,omitempty"`
	DataCompressionType string        `json:"DataCompressionType,omitempty"`
	CopyTagsToSnapshots bool          `json:"CopyTagsToSnapshots,omitempty"`
	ReadOnly            bool          `json:"ReadOnly,omitempty"`
	NFSExports          []NFSExport   `json:"NfsExports,omitempty"`
	UserAndGroupQuotas  []VolumeQuota `json:"UserAndGroupQuotas,omitempty"`
}

// NFSExport is a part of RootVolume.
type NFSExport struct {
	ClientConfigurations []NFSClients `json:"ClientConfigurations,omitempty" wire:"required"`
}

// NFSClients is a part of NFSExport.
type NFSClients struct {
	Clients string   `json:"Clients,omitempty" wire:"required"`
	Options []string `json:"Options,omitempty" wire:"required"`
}

// VolumeQuota is a part of RootVolume.
type VolumeQuota struct {
	Type                    string `json:"Type,omitempty" wire:"required"`
	ID                      int    `json:"Id,omitempty" wire:"required"`
	StorageCapacityQuotaGiB int    `json:"StorageCapacityQuotaGiB,omitempty" wire:"required"`
}

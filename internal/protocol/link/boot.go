package link

import (
	"encoding/json"
	"time"
)

// Role is what an instance is for.
type Role string

// The roles.
const (
	Controller Role = "controller"
	Login      Role = "login" // the built-in one; a login node group's instances are Compute
	Compute    Role = "compute"
	// Rehearsal boots as a node of its group does, but is in no queue.
	Rehearsal Role = "rehearsal"
)

// Boot is the file that an instance is launched with. It never changes, so a
// reboot runs what the first boot ran.
type Boot struct {
	Role        Role      `json:"role"`
	InstanceID  string    `json:"instanceId"`
	Hostname    string    `json:"hostname"`
	LaunchedAt  time.Time `json:"launchedAt"`
	AccountID   string    `json:"accountId"`
	ClusterID   string    `json:"clusterId"`
	ClusterName string    `json:"clusterName"`
	// SlurmVersion is the one that the cluster asked for, such as "25.11".
	SlurmVersion string `json:"slurmVersion"`
	// RunningSlurm is the one that the controller really runs.
	RunningSlurm string `json:"runningSlurm"`

	Endpoint string `json:"endpoint"`
	Region   string `json:"region"`
	// The instance's own key, which only its root may see.
	AccessKeyID     string `json:"accessKeyId"`
	SecretAccessKey string `json:"secretAccessKey"`
	// The key of the instance's role, which every job may have.
	RoleKeyID  string `json:"roleKeyId"`
	RoleSecret string `json:"roleSecret"`

	// CgroupsV1 says that the instance's cgroups of version 1 are its own to divide.
	CgroupsV1 bool `json:"cgroupsV1,omitempty"`
	// OwnCores and SizedDisks are the provider's Capabilities.
	OwnCores   bool `json:"ownCores,omitempty"`
	SizedDisks bool `json:"sizedDisks,omitempty"`
	// SSHKey is the secret that the cluster's SSH keys follow from. A controller has none.
	SSHKey []byte `json:"sshKey,omitempty"`
	// Cgroups says that its cgroup of version 2 is.
	Cgroups  bool     `json:"cgroups,omitempty"`
	Accounts Accounts `json:"accounts,omitzero"`

	// ResolvesNames says that the provider runs no name server, so the agent answers its instance's look-ups.
	ResolvesNames bool `json:"resolvesNames,omitempty"`
	// SignalsInterruptions says that SIGTERM may only announce that the instance is to be taken away.
	// The agent then lets the instance's work end in good order.
	SignalsInterruptions bool `json:"signalsInterruptions,omitempty"`

	// Node is zero unless the role is Compute or Rehearsal.
	Node Node `json:"node,omitzero"`
}

// bootFile is a Boot as it is written. The first release has one member for both ResolvesNames and SignalsInterruptions.
// Its files are read at a reboot, and its agent is in the image of new Pods until the operator pushes another.
type bootFile struct {
	bootMembers
	Both bool `json:"orchestrated,omitempty"`
}

// bootMembers is Boot without UnmarshalJSON, which would call itself.
type bootMembers Boot

// File returns a boot file that the agents of every release understand.
func (b Boot) File() ([]byte, error) {
	return json.Marshal(bootFile{bootMembers(b), b.ResolvesNames && b.SignalsInterruptions})
}

// UnmarshalJSON reads the boot file of any release.
func (b *Boot) UnmarshalJSON(data []byte) error {
	var file bootFile
	if err := json.Unmarshal(data, &file); err != nil {
		return err
	}
	*b = Boot(file.bootMembers)
	if file.Both {
		b.ResolvesNames, b.SignalsInterruptions = true, true
	}
	return nil
}

// Node is what a compute instance has from its group.
type Node struct {
	GroupID   string `json:"groupId"`
	GroupName string `json:"groupName"`

	InstanceType     string            `json:"instanceType"`
	ImageID          string            `json:"imageId"`
	Zone             string            `json:"zone"`
	ZoneID           string            `json:"zoneId"`
	VPCID            string            `json:"vpcId"`
	SubnetID         string            `json:"subnetId"`
	SecurityGroupIDs []string          `json:"securityGroupIds,omitempty"`
	ProfileARN       string            `json:"profileArn"`
	Spot             bool              `json:"spot,omitempty"`
	Tags             map[string]string `json:"tags,omitempty"`

	// Cores and MemoryMiB are what the node advertises.
	Cores      int  `json:"cores,omitempty"`
	MemoryMiB  int  `json:"memoryMiB,omitempty"`
	HasScratch bool `json:"hasScratch,omitempty"`

	KeyName string `json:"keyName,omitempty"`
	// PublicKey is a line of authorized_keys.
	PublicKey string `json:"publicKey,omitempty"`
	UserData  []byte `json:"userData,omitempty"`

	Lifecycle Lifecycle      `json:"lifecycle,omitzero"`
	Scripts   ScriptSettings `json:"scripts"`
}

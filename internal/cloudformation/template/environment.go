package template

import "context"

// Environment is all that a template can ask about anything outside itself. A method may return
// Unknown, and any error becomes a Problem at the line that asked.
type Environment interface {
	// Ref and Attribute are asked only about a resource's DependsOn, or for outputs.
	Ref(ctx context.Context, logicalID string) (Value, error)
	// Attribute's name is whole, such as "Outputs.VpcId".
	Attribute(ctx context.Context, logicalID, name string) (Value, error)
	// Import returns another stack's export.
	Import(ctx context.Context, name string) (Value, error)
	// StackOutput returns another stack's output. The region is "" for this stack's.
	StackOutput(ctx context.Context, region, stack, output string) (Value, error)
	// SSMParameter returns a parameter's text, that of a StringList with its commas.
	SSMParameter(ctx context.Context, reference SSMReference) (Value, error)
	// SecretString returns a secret's whole text. The caller picks out a JSON key, and marks it as sensitive.
	SecretString(ctx context.Context, reference SecretReference) (Value, error)
	// Zones returns the list of a region's availability zones.
	Zones(ctx context.Context, region string) (Value, error)
	// CheckParameter says why a value of an AWS-specific type, such as
	// AWS::EC2::Subnet::Id, does not exist. A list is checked item by item.
	CheckParameter(ctx context.Context, awsType, value string) error
	// Describe serves Fn::ValueOf in rules: an attribute (VpcId, DefaultSecurityGroup,
	// DefaultNetworkAcl, AvailabilityZone or Tags.KEY) of a thing of an AWS-specific type.
	Describe(ctx context.Context, awsType, id, attribute string) (Value, error)
	// All serves Fn::RefAll in rules: the list of the ids of all VPCs, subnets or security groups.
	All(ctx context.Context, awsType string) (Value, error)
}

// SSMReference names a parameter of Systems Manager.
type SSMReference struct {
	Name string
	// Version is "" for the latest.
	Version string
	// Secure is set for ssm-secure. Without it, a SecureString must be refused.
	Secure bool
}

// SecretReference names a secret by its name or ARN. At most one of the versions is set.
type SecretReference struct {
	ID, VersionStage, VersionID string
}

// Offline is the Environment in which nothing is known yet.
type Offline struct{}

// Ref implements Environment.
func (Offline) Ref(context.Context, string) (Value, error) { return Unknown(), nil }

// Attribute implements Environment.
func (Offline) Attribute(context.Context, string, string) (Value, error) { return Unknown(), nil }

// Import implements Environment.
func (Offline) Import(context.Context, string) (Value, error) { return Unknown(), nil }

// StackOutput implements Environment.
func (Offline) StackOutput(context.Context, string, string, string) (Value, error) {
	return Unknown(), nil
}

// SSMParameter implements Environment.
func (Offline) SSMParameter(context.Context, SSMReference) (Value, error) { return Unknown(), nil }

// SecretString implements Environment.
func (Offline) SecretString(context.Context, SecretReference) (Value, error) { return Unknown(), nil }

// Zones implements Environment.
func (Offline) Zones(context.Context, string) (Value, error) { return Unknown(), nil }

// CheckParameter implements Environment.
func (Offline) CheckParameter(context.Context, string, string) error { return nil }

// Describe implements Environment.
func (Offline) Describe(context.Context, string, string, string) (Value, error) {
	return Unknown(), nil
}

// All implements Environment.
func (Offline) All(context.Context, string) (Value, error) { return Unknown(), nil }

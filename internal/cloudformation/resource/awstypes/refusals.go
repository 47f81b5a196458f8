package awstypes

import "github.com/muster-hpc/muster/internal/cloudformation/resource"

// Refusals returns the reasons for the missing types that are found beside
// PCS's. The first that matches is given.
func Refusals() []resource.Refusal {
	const (
		ownMachines  = "it launches instances only for node groups; for a login node, use a node group with MinInstanceCount 1 that is in no queue"
		onlySlurm    = "its only clusters are those of PCS, which run Slurm"
		loadBalancer = "it has no load balancers; reach a node with `muster shell`, or at the address that `muster nodes` shows"
		events       = "it emits no events and runs no schedules, so this would never fire; remove it, or put it under a Condition"
		messages     = "it sends no messages; remove this, or put it under a Condition"
		people       = "it has no IAM users or groups; the users of nodes are set in muster.yaml"
	)
	return []resource.Refusal{
		{Name: "AWS::ImageBuilder::*", Reason: "build the image with `muster image build` and give its id"},
		{Name: "AWS::EC2::Instance", Reason: ownMachines},
		{Name: "AWS::EC2::EC2Fleet", Reason: ownMachines},
		{Name: "AWS::EC2::SpotFleet", Reason: ownMachines},
		{Name: "AWS::AutoScaling::*", Reason: ownMachines},
		{Name: "AWS::ECS::*", Reason: onlySlurm},
		{Name: "AWS::EKS::*", Reason: onlySlurm},
		{Name: "AWS::Batch::*", Reason: onlySlurm},
		{Name: "AWS::ElasticLoadBalancing::*", Reason: loadBalancer},
		{Name: "AWS::ElasticLoadBalancingV2::*", Reason: loadBalancer},
		{Name: "AWS::Events::*", Reason: events},
		{Name: "AWS::Scheduler::*", Reason: events},
		{Name: "AWS::Lambda::EventSourceMapping", Reason: events},
		{Name: "AWS::SNS::*", Reason: messages},
		{Name: "AWS::SQS::*", Reason: messages},
		{Name: "AWS::IAM::User", Reason: people},
		{Name: "AWS::IAM::Group", Reason: people},
		{Name: "AWS::IAM::UserToGroupAddition", Reason: people},
		{Name: "AWS::FSx::DataRepositoryAssociation", Reason: "it cannot link a file system to S3; copy the files with `aws s3 sync` on a node"},
		{Name: "AWS::FSx::Volume", Reason: "a file system is one directory here; use a folder in it"},
		{Name: "AWS::EFS::AccessPoint", Reason: "a file system is one directory here, with no forced owner or root; mount the file system itself"},
		{Name: "AWS::KMS::*", Reason: "it encrypts nothing; remove the key and the properties that name it"},
		{Name: "AWS::CloudFormation::WaitCondition", Reason: "nothing here can signal one, so the stack would wait until it failed; order resources with DependsOn"},
		{Name: "AWS::Serverless::*", Reason: "it does not expand SAM's types; write an AWS::Lambda::Function with inline code"},
	}
}

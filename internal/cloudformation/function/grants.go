package function

// Grants returns what a function may call besides what a node's role may, as
// SERVICE:OPERATION with * for any ending. Templates come from strangers, so it
// has nothing that gives a key, runs a command, or changes a cluster or a stack.
func Grants() []string {
	return []string{
		"cloudformation:DescribeStacks", "cloudformation:DescribeStackResource*", "cloudformation:ListStackResources", "cloudformation:ListExports",
		"ec2:Describe*", "ec2:CreatePlacementGroup", "ec2:DeletePlacementGroup", "ec2:AuthorizeSecurityGroup*", "ec2:RevokeSecurityGroup*",
		"elasticfilesystem:Describe*",
		"fsx:Describe*",
		"iam:Get*", "iam:List*",
		"secretsmanager:CreateSecret", "secretsmanager:PutSecretValue", "secretsmanager:DeleteSecret",
	}
}

# A small elastic Slurm cluster, with one node group and one queue.
# docs/guides/opentofu.md says how to point OpenTofu or Terraform at Muster.

terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws", version = "~> 6.46" }
  }
}

variable "cluster_name" { default = "demo" }
variable "instance_type" { default = "c7a.large" }
variable "greeting" { default = "Hello" }

variable "max_nodes" {
  type    = number
  default = 4
}

variable "tags" {
  type    = map(string)
  default = { project = "demo" }
}

provider "aws" {
  default_tags {
    tags = var.tags
  }
}

# The provider has no resources of its own for PCS, so these go through Cloud Control.

resource "aws_cloudcontrolapi_resource" "cluster" {
  type_name = "AWS::PCS::Cluster"
  desired_state = jsonencode({
    Name               = var.cluster_name
    Size               = "SMALL"
    Scheduler          = { Type = "SLURM", Version = "25.11" }
    Networking         = { SubnetIds = [aws_subnet.cluster.id], SecurityGroupIds = [aws_security_group.cluster.id] }
    SlurmConfiguration = { ScaleDownIdleTimeInSeconds = 60 }
  })
}

locals {
  cluster_id = jsondecode(aws_cloudcontrolapi_resource.cluster.properties).Id
}

resource "aws_cloudcontrolapi_resource" "compute" {
  type_name = "AWS::PCS::ComputeNodeGroup"
  desired_state = jsonencode({
    Name                  = "compute"
    ClusterId             = local.cluster_id
    InstanceConfigs       = [{ InstanceType = var.instance_type }]
    ScalingConfiguration  = { MinInstanceCount = 0, MaxInstanceCount = var.max_nodes }
    AmiId                 = data.aws_ami.node.id
    SubnetIds             = [aws_subnet.cluster.id]
    IamInstanceProfileArn = aws_iam_instance_profile.node.arn
    CustomLaunchTemplate  = { TemplateId = aws_launch_template.node.id, Version = tostring(aws_launch_template.node.latest_version) }
    NodeLifecycleActions = {
      Stages = {
        NodeBootstrapped = [{
          Name         = "greet"
          ScriptSource = { ScriptLocation = "s3://${aws_s3_object.greet.bucket}/${aws_s3_object.greet.key}" }
          Arguments    = [var.greeting]
        }]
      }
    }
  })
  depends_on = [aws_iam_role_policy.node, aws_route_table_association.cluster]
}

resource "aws_cloudcontrolapi_resource" "batch" {
  type_name = "AWS::PCS::Queue"
  desired_state = jsonencode({
    Name                           = "batch"
    ClusterId                      = local.cluster_id
    ComputeNodeGroupConfigurations = [{ ComputeNodeGroupId = jsondecode(aws_cloudcontrolapi_resource.compute.properties).Id }]
    SlurmConfiguration             = { SlurmCustomSettings = [{ ParameterName = "Default", ParameterValue = "YES" }] }
  })
}

# On Muster this finds the stock image.
data "aws_ami" "node" {
  owners      = ["amazon"]
  most_recent = true
  filter {
    name   = "name"
    values = ["aws-pcs-sample_ami-al2023-x86_64-slurm-25.11*"]
  }
}

resource "aws_launch_template" "node" {
  name_prefix            = "${var.cluster_name}-"
  vpc_security_group_ids = [aws_security_group.cluster.id]
}

resource "aws_s3_bucket" "scripts" {
  bucket_prefix = "pcs-scripts-"
}

resource "aws_s3_object" "greet" {
  bucket  = aws_s3_bucket.scripts.id
  key     = "greet.sh"
  content = <<-EOT
    #!/bin/sh
    # Runs as root on each node, before it joins the cluster.
    echo "$1 from $PCS_NODE_ID" >/etc/greeting
  EOT
}

# PCS takes only a role under this path, or one whose name starts with AWSPCS.
resource "aws_iam_role" "node" {
  name_prefix = "${var.cluster_name}-"
  path        = "/aws-pcs/"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "ec2.amazonaws.com" }, Action = "sts:AssumeRole" }]
  })
}

resource "aws_iam_role_policy" "node" {
  role = aws_iam_role.node.name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = "pcs:RegisterComputeNodeGroupInstance", Resource = "*" },
      { Effect = "Allow", Action = "s3:GetObject", Resource = "${aws_s3_bucket.scripts.arn}/*" },
    ]
  })
}

resource "aws_iam_instance_profile" "node" {
  name = aws_iam_role.node.name
  path = "/aws-pcs/"
  role = aws_iam_role.node.name
}

# On AWS, nodes reach PCS and S3 through the gateway, and nothing outside reaches them.

resource "aws_vpc" "cluster" {
  cidr_block = "10.0.0.0/16"
}

data "aws_availability_zones" "all" {
  state = "available"
}

resource "aws_subnet" "cluster" {
  vpc_id                  = aws_vpc.cluster.id
  cidr_block              = "10.0.0.0/20"
  availability_zone       = data.aws_availability_zones.all.names[0]
  map_public_ip_on_launch = true
}

resource "aws_internet_gateway" "cluster" {
  vpc_id = aws_vpc.cluster.id
}

resource "aws_route_table" "cluster" {
  vpc_id = aws_vpc.cluster.id
  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.cluster.id
  }
}

resource "aws_route_table_association" "cluster" {
  subnet_id      = aws_subnet.cluster.id
  route_table_id = aws_route_table.cluster.id
}

resource "aws_security_group" "cluster" {
  description = "The controller and the nodes"
  vpc_id      = aws_vpc.cluster.id
  ingress {
    protocol  = "-1"
    from_port = 0
    to_port   = 0
    self      = true
  }
  egress {
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["0.0.0.0/0"]
  }
}

output "cluster_id" {
  value = local.cluster_id
}

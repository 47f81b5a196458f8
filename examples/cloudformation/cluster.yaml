AWSTemplateFormatVersion: "2010-09-09"
Description: A small elastic Slurm cluster, with one node group and one queue.

Parameters:
  ClusterName:
    Type: String
    Default: demo
  InstanceType:
    Type: String
    Default: c7a.large
  MinNodes:
    Type: Number
    Default: 0
    MinValue: 0
  MaxNodes:
    Type: Number
    Default: 4
    MinValue: 1
  IdleSeconds:
    Type: Number
    Default: 60
    MinValue: 1
  Size:
    Type: String
    Description: A cluster has at most 32, 512 or 2048 nodes.
    Default: SMALL
    AllowedValues: [SMALL, MEDIUM, LARGE]
  Accounting:
    Type: String
    Default: NONE
    AllowedValues: [NONE, STANDARD]
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Description: The SSM parameter that holds the AMI. On Muster this one is the stock image.
    Default: /aws/service/pcs/ami/dlami-base-ubuntu2404/x86_64/latest/ami-id

Resources:
  Cluster:
    Type: AWS::PCS::Cluster
    Properties:
      Name: !Ref ClusterName
      Size: !Ref Size
      Scheduler: {Type: SLURM, Version: "25.11"}
      Networking:
        SubnetIds: [!Ref Subnet]
        SecurityGroupIds: [!Ref SecurityGroup]
      SlurmConfiguration:
        ScaleDownIdleTimeInSeconds: !Ref IdleSeconds
        Accounting: {Mode: !Ref Accounting}

  Compute:
    Type: AWS::PCS::ComputeNodeGroup
    DependsOn: [Route, SubnetRoutes, TrafficWithin]
    Properties:
      Name: compute
      ClusterId: !GetAtt Cluster.Id
      InstanceConfigs: [{InstanceType: !Ref InstanceType}]
      ScalingConfiguration: {MinInstanceCount: !Ref MinNodes, MaxInstanceCount: !Ref MaxNodes}
      AmiId: !Ref Image
      SubnetIds: [!Ref Subnet]
      IamInstanceProfileArn: !GetAtt Profile.Arn
      CustomLaunchTemplate:
        TemplateId: !Ref LaunchTemplate
        Version: !GetAtt LaunchTemplate.LatestVersionNumber

  Batch:
    Type: AWS::PCS::Queue
    Properties:
      Name: batch
      ClusterId: !GetAtt Cluster.Id
      ComputeNodeGroupConfigurations: [{ComputeNodeGroupId: !GetAtt Compute.Id}]
      SlurmConfiguration:
        SlurmCustomSettings: [{ParameterName: Default, ParameterValue: "YES"}]

  LaunchTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        SecurityGroupIds: [!Ref SecurityGroup]

  # PCS takes only a role under this path, or one whose name starts with AWSPCS.
  # Jobs may call only what its policies allow, so add the buckets and secrets that yours use.
  Role:
    Type: AWS::IAM::Role
    Properties:
      Path: /aws-pcs/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: join
          PolicyDocument:
            Version: "2012-10-17"
            Statement: [{Effect: Allow, Action: "pcs:RegisterComputeNodeGroupInstance", Resource: "*"}]
  Profile:
    Type: AWS::IAM::InstanceProfile
    Properties: {Path: /aws-pcs/, Roles: [!Ref Role]}

  # On AWS, nodes reach the PCS API through the gateway, and nothing outside reaches them.
  Vpc:
    Type: AWS::EC2::VPC
    Properties: {CidrBlock: 10.0.0.0/16}
  Subnet:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: 10.0.0.0/20
      AvailabilityZone: !Select [0, !GetAZs ""]
      MapPublicIpOnLaunch: true
  Gateway:
    Type: AWS::EC2::InternetGateway
  Attachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties: {VpcId: !Ref Vpc, InternetGatewayId: !Ref Gateway}
  Routes:
    Type: AWS::EC2::RouteTable
    Properties: {VpcId: !Ref Vpc}
  Route:
    Type: AWS::EC2::Route
    DependsOn: Attachment
    Properties: {RouteTableId: !Ref Routes, DestinationCidrBlock: 0.0.0.0/0, GatewayId: !Ref Gateway}
  SubnetRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref Subnet, RouteTableId: !Ref Routes}
  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties: {VpcId: !Ref Vpc, GroupDescription: The controller and the nodes}
  TrafficWithin:
    Type: AWS::EC2::SecurityGroupIngress
    Properties: {GroupId: !Ref SecurityGroup, SourceSecurityGroupId: !Ref SecurityGroup, IpProtocol: "-1"}

Outputs:
  ClusterId:
    Value: !GetAtt Cluster.Id
  NodeRole:
    Description: The role whose policies say what jobs may call.
    Value: !Ref Role

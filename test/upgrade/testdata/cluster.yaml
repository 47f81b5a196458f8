Description: What a user of the release deployed. It must go on working as it is.

Resources:
  Cluster:
    Type: AWS::PCS::Cluster
    Properties:
      Name: old
      Size: SMALL
      Scheduler: {Type: SLURM, Version: "25.11"}
      Networking: {SubnetIds: [!Ref Subnet], SecurityGroupIds: [!Ref Firewall]}
      SlurmConfiguration: {Accounting: {Mode: STANDARD}}
  Nodes:
    Type: AWS::PCS::ComputeNodeGroup
    Properties:
      Name: compute
      ClusterId: !GetAtt Cluster.Id
      InstanceConfigs: [{InstanceType: c7a.large}]
      ScalingConfiguration: {MinInstanceCount: 0, MaxInstanceCount: 2}
      AmiId: ami-0d3b1a13c0de24110
      SubnetIds: [!Ref Subnet]
      IamInstanceProfileArn: !GetAtt Profile.Arn
      CustomLaunchTemplate: {TemplateId: !Ref Template, Version: "1"}
  Queue:
    Type: AWS::PCS::Queue
    Properties:
      Name: batch
      ClusterId: !GetAtt Cluster.Id
      ComputeNodeGroupConfigurations: [{ComputeNodeGroupId: !GetAtt Nodes.Id}]
      SlurmConfiguration: {SlurmCustomSettings: [{ParameterName: Default, ParameterValue: "YES"}]}

  Bucket:
    Type: AWS::S3::Bucket
    Properties: {BucketName: kept}
  Template:
    Type: AWS::EC2::LaunchTemplate
    Properties: {LaunchTemplateData: {SecurityGroupIds: [!Ref Firewall]}}
  Profile:
    Type: AWS::IAM::InstanceProfile
    Properties: {Path: /aws-pcs/, Roles: [!Ref Role]}
  Role:
    Type: AWS::IAM::Role
    Properties:
      Path: /aws-pcs/
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: register
          PolicyDocument:
            Statement: [{Effect: Allow, Action: "pcs:RegisterComputeNodeGroupInstance", Resource: "*"}]
  Firewall:
    Type: AWS::EC2::SecurityGroup
    Properties: {VpcId: !Ref Network, GroupDescription: The cluster}
  Network:
    Type: AWS::EC2::VPC
    Properties: {CidrBlock: 10.1.0.0/16}
  Subnet:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Network, CidrBlock: 10.1.0.0/24}

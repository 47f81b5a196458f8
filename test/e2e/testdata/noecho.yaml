# A cluster that is given secrets, and lets them out in every way that it can.
Parameters:
  Password: {Type: String, NoEcho: true}
  Subnet: {Type: String}
  Profile: {Type: String}
Resources:
  Cluster:
    Type: AWS::PCS::Cluster
    Properties:
      Name: secretive
      Size: SMALL
      Scheduler: {Type: SLURM, Version: "25.11"}
      Networking: {SubnetIds: [!Ref Subnet]}
  Launch:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: secretive
      LaunchTemplateData:
        ImageId: "{{resolve:ssm:/aws/service/pcs/ami/dlami-base-ubuntu2404/x86_64/latest/ami-id}}"
        UserData:
          Fn::Base64: !Sub |
            #!/bin/bash -x
            password='${Password}' token='{{resolve:secretsmanager:directory:SecretString:token}}'
            systemctl stop "$password"
            set +x
            echo -n "slowly: "
            for character in $(fold -w1 <<<"$password"); do echo -n "$character"; sleep 0.02; done
            echo " done"
  Group:
    Type: AWS::PCS::ComputeNodeGroup
    Properties:
      Name: compute
      ClusterId: !GetAtt Cluster.Id
      InstanceConfigs: [{InstanceType: c7a.large}]
      ScalingConfiguration: {MinInstanceCount: 1, MaxInstanceCount: 1}
      SubnetIds: [!Ref Subnet]
      IamInstanceProfileArn: !Ref Profile
      CustomLaunchTemplate: {TemplateId: !Ref Launch, Version: !GetAtt Launch.LatestVersionNumber}
      Tags: {Name: !Ref Password}
  # Slurm rejects this one.
  Queue:
    Type: AWS::PCS::Queue
    DependsOn: Group
    Properties:
      Name: batch
      ClusterId: !GetAtt Cluster.Id
      SlurmConfiguration:
        SlurmCustomSettings: [{ParameterName: MaxTime, ParameterValue: !Ref Password}]

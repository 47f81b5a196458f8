# Functions that look things up, and answer in each of the three usual ways.
Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      RoleName: lookups
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      # It lacks ec2:CreatePlacementGroup, which gives a notice.
      ManagedPolicyArns: ["arn:aws:iam::aws:policy/ReadOnlyAccess"]

  ImageFunction:
    Type: AWS::Lambda::Function
    Properties:
      Role: !GetAtt Role.Arn
      Runtime: python3.12
      Handler: index.handler
      Timeout: 100
      Code:
        ZipFile: |
          import json, boto3, urllib3

          def handler(event, context):
              data = {}
              if event["RequestType"] != "Delete":
                  images = boto3.client("ec2").describe_images(Owners=["amazon"], Filters=[
                      {"Name": "name", "Values": [event["ResourceProperties"]["Pattern"]]},
                      {"Name": "state", "Values": ["available"]},
                  ])["Images"]
                  data["Id"] = max(images, key=lambda image: image["CreationDate"])["ImageId"]
              answer = dict(event, Status="SUCCESS", PhysicalResourceId="image", Data=data)
              urllib3.PoolManager().request("PUT", event["ResponseURL"], body=json.dumps(answer))
  Image:
    Type: Custom::Image
    Properties:
      ServiceToken: !GetAtt ImageFunction.Arn
      Pattern: aws-pcs-sample_ami-al2023-arm64-slurm-25.*

  Vpc:
    Type: AWS::EC2::VPC
    Properties: {CidrBlock: 10.9.0.0/16}
  Subnet:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, CidrBlock: 10.9.1.0/24}
  Scratch:
    Type: AWS::FSx::FileSystem
    Properties: {FileSystemType: LUSTRE, StorageCapacity: 1200, SubnetIds: [!Ref Subnet]}
  Setting:
    Type: AWS::SSM::Parameter
    Properties: {Type: String, Value: blue}

  SurveyFunction:
    Type: AWS::Lambda::Function
    Properties:
      FunctionName: survey
      Role: !GetAtt Role.Arn
      Runtime: python3.9
      Handler: index.survey
      Timeout: 100
      MemorySize: 256
      Environment:
        Variables: {SETTING: !Ref Setting}
      Code:
        ZipFile: |
          import os, boto3, cfnresponse
          ec2 = boto3.client("ec2")

          def where(**filters):
              return [{"Name": name.replace("_", "-"), "Values": [value]} for name, value in filters.items()]

          def survey(event, context):
              if event["RequestType"] == "Delete":
                  ec2.delete_placement_group(GroupName="close")
                  return cfnresponse.send(event, context, cfnresponse.SUCCESS, {})
              given = event["ResourceProperties"]
              ec2.create_placement_group(GroupName="close", Strategy="cluster")
              [group] = ec2.describe_security_groups(Filters=where(vpc_id=given["Vpc"], group_name="default"))["SecurityGroups"]
              [zone] = ec2.describe_availability_zones(Filters=where(zone_id="use1-az6", zone_type="availability-zone"))["AvailabilityZones"]
              offers = ec2.describe_instance_type_offerings(LocationType="availability-zone", Filters=where(instance_type="hpc*"))
              [scratch] = boto3.client("fsx").describe_file_systems(FileSystemIds=[given["Scratch"]])["FileSystems"]
              cfnresponse.send(event, context, cfnresponse.SUCCESS, {"Facts": [
                  boto3.client("sts").get_caller_identity()["Arn"],
                  boto3.client("ssm").get_parameter(Name=os.environ["SETTING"])["Parameter"]["Value"],
                  group["VpcId"] == given["Vpc"],
                  zone["ZoneName"],
                  {offer["InstanceType"][:3] for offer in offers["InstanceTypeOfferings"]} == {"hpc"},
                  scratch["DNSName"].startswith(given["Scratch"]),
                  len(boto3.client("efs").describe_file_systems()["FileSystems"]),
                  context.memory_limit_in_mb,
                  0 < context.get_remaining_time_in_millis() <= 100_000,
              ]})
  Survey:
    Type: AWS::CloudFormation::CustomResource
    Properties: {ServiceToken: !GetAtt SurveyFunction.Arn, Vpc: !Ref Vpc, Scratch: !Ref Scratch}

Outputs:
  Image: {Value: !GetAtt Image.Id}
  Facts: {Value: !Join [" ", !GetAtt Survey.Facts]}

package template_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/cloudformation/resource/catalog"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

func TestTextThatIsNotYetKnownIsNoList(t *testing.T) {
	for subnets, want := range map[string]string{"!Ref Subnet": "t.yaml:6:", `!Sub "${Subnet}"`: "must be a list", "[!Ref Subnet]": "<nil>", `!Split [",", !Ref Subnet]`: "<nil>"} {
		parsed, err := template.Parse("t.yaml", []byte(`Resources:
  Subnet: {Type: AWS::EC2::Subnet, Properties: {VpcId: vpc-1, CidrBlock: 10.0.0.0/24}}
  Cluster:
    Type: AWS::PCS::Cluster
    Properties:
      Networking: {SubnetIds: `+subnets+`}
      Size: SMALL
      Scheduler: {Type: SLURM, Version: "25.11"}`))
		if err == nil {
			_, err = parsed.Bind(t.Context(), template.Input{Region: "us-east-1", Types: catalog.Schemas()}, template.Offline{})
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", subnets, err, want)
		}
	}
}

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/efs"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/test/rig"
)

// tofuIn copies files into a new folder, and returns a function that runs
// OpenTofu there. It must succeed. The provider comes only from the mirror that
// scripts/install-opentofu makes.
func tofuIn(t *testing.T, m *rig.Muster, files ...string) func(args ...string) string {
	t.Helper()
	if _, err := exec.LookPath("tofu"); err != nil {
		t.Fatalf("%v; run scripts/install-opentofu, and put .tools/bin in PATH", err)
	}
	dir := t.TempDir()
	for _, file := range files {
		m.Check(os.WriteFile(filepath.Join(dir, filepath.Base(file)), apitest.Call(os.ReadFile(file)).OK(t), 0o600))
	}
	mirror := apitest.Call(filepath.Abs("../../.tools/opentofu-plugins")).OK(t)
	config := filepath.Join(dir, "tofurc")
	m.Check(os.WriteFile(config, []byte("provider_installation {\n filesystem_mirror { path = "+strconv.Quote(mirror)+" }\n}\n"), 0o600))
	command := []string{
		"TF_CLI_CONFIG_FILE=" + config, "TF_CLI_ARGS=-no-color -input=false", "CHECKPOINT_DISABLE=1", "OTEL_TRACES_EXPORTER=none",
		"HTTP_PROXY=" + m.AWSEnv["AWS_ENDPOINT_URL"], // as docs/guides/opentofu.md explains
		"tofu", "-chdir=" + dir,
	}
	return func(args ...string) string {
		t.Helper()
		result := m.TryProgram("", "env", append(command, args...)...)
		if result.Code != 0 {
			t.Fatalf("tofu %q exited with %d:\n%s\n%s", args, result.Code, result.Stdout, result.Stderr)
		}
		return result.Stdout
	}
}

// inventory counts the resources of each type that OpenTofu's test makes.
type inventory struct {
	Clusters, VPCs, Subnets, Gateways, RouteTables, SecurityGroups, Rules, Templates, KeyPairs, PlacementGroups, Tags int
	Addresses, NATGateways, Roles, Policies, Profiles, FileSystems, Buckets                                           int
}

func takeInventory(t *testing.T, m *rig.Muster) inventory {
	t.Helper()
	ctx, compute, identity := t.Context(), ec2.NewFromConfig(m.Config()), iam.NewFromConfig(m.Config())
	return inventory{
		Clusters:        len(apitest.Call(m.PCS().ListClusters(ctx, nil)).OK(t).Clusters),
		VPCs:            len(apitest.Call(compute.DescribeVpcs(ctx, nil)).OK(t).Vpcs),
		Subnets:         len(apitest.Call(compute.DescribeSubnets(ctx, nil)).OK(t).Subnets),
		Gateways:        len(apitest.Call(compute.DescribeInternetGateways(ctx, nil)).OK(t).InternetGateways),
		RouteTables:     len(apitest.Call(compute.DescribeRouteTables(ctx, nil)).OK(t).RouteTables),
		SecurityGroups:  len(apitest.Call(compute.DescribeSecurityGroups(ctx, nil)).OK(t).SecurityGroups),
		Rules:           len(apitest.Call(compute.DescribeSecurityGroupRules(ctx, nil)).OK(t).SecurityGroupRules),
		Templates:       len(apitest.Call(compute.DescribeLaunchTemplates(ctx, nil)).OK(t).LaunchTemplates),
		KeyPairs:        len(apitest.Call(compute.DescribeKeyPairs(ctx, nil)).OK(t).KeyPairs),
		PlacementGroups: len(apitest.Call(compute.DescribePlacementGroups(ctx, nil)).OK(t).PlacementGroups),
		Tags:            len(apitest.Call(compute.DescribeTags(ctx, nil)).OK(t).Tags),
		Addresses:       len(apitest.Call(compute.DescribeAddresses(ctx, nil)).OK(t).Addresses),
		NATGateways:     len(apitest.Call(compute.DescribeNatGateways(ctx, nil)).OK(t).NatGateways),
		Roles:           len(apitest.Call(identity.ListRoles(ctx, nil)).OK(t).Roles),
		Policies:        len(apitest.Call(identity.ListPolicies(ctx, nil)).OK(t).Policies),
		Profiles:        len(apitest.Call(identity.ListInstanceProfiles(ctx, nil)).OK(t).InstanceProfiles),
		FileSystems:     len(apitest.Call(efs.NewFromConfig(m.Config()).DescribeFileSystems(ctx, nil)).OK(t).FileSystems),
		Buckets:         len(apitest.Call(s3.NewFromConfig(m.Config()).ListBuckets(ctx, nil)).OK(t).Buckets),
	}
}

func TestOpenTofu(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	before := takeInventory(t, m)
	tofu := tofuIn(t, m, "../../examples/opentofu/main.tf", "testdata/opentofu/surroundings.tf")
	demo := &rig.Cluster{Muster: m, Name: "demo"}

	tofu("init")
	contains(t, tofu("apply", "-auto-approve"), "account 000000000000, 4 vCPUs, 6 subnets in 172.31.0.0/16, 0 nodes")
	equal(t, "a job's output", demo.Sh("srun cat /etc/greeting"), "Hello from compute-1")

	// Every resource with tags changes, and none is replaced.
	changed := strings.Fields(`-var=changed=true -var=max_nodes=2 -var=greeting=Welcome -var=tags={team="hpc"}`)
	contains(t, tofu(append([]string{"apply", "-auto-approve"}, changed...)...), "0 added, 32 changed, 0 destroyed", "1 nodes")
	equal(t, "the queue's nodes", demo.Sh("sinfo --noheader --format=%N"), "compute-[1-2]")
	equal(t, "a job's output on a new node", demo.Sh("srun --nodelist=compute-2 cat /etc/greeting"), "Welcome from compute-2")

	contains(t, tofu(append([]string{"plan", "-detailed-exitcode"}, changed...)...), "No changes.")

	tofu(append([]string{"destroy", "-auto-approve", "-refresh=false"}, changed...)...)
	equal(t, "what is left", takeInventory(t, m), before)
	equal(t, "instances left", len(m.Agents()), 0)
}

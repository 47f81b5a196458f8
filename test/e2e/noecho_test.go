package e2e

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

func TestNoEchoValuesAreMaskedInEveryViewAndLog(t *testing.T) {
	t.Parallel()
	const password, token = "Tr0ub4dor-horse-staple", "zq7-Directory"
	m := rig.Start(t, "tls: {listen: '127.0.0.1:17279', names: [127.0.0.1]}")
	c, viewer := &rig.Cluster{Muster: m, Name: "secretive"}, keyHolder(t, m, "viewer", "--read-only")
	m.Run("adopt", rig.Profile)
	m.AWS("secretsmanager", "create-secret", "--name", "directory", "--secret-string", `{"user": "compute", "token": "`+token+`"}`)
	masked := func(what, text string, parts ...string) {
		t.Helper()
		for _, secret := range []string{password[:9], password[10:], token} {
			if strings.Contains(strings.ToLower(text), strings.ToLower(secret)) {
				t.Errorf("%s shows %s:\n%s", what, secret, text)
				return
			}
		}
		contains(t, text, parts...)
	}

	parameters := []string{"Password", password, "Subnet", rig.Subnet, "Profile", rig.Profile}
	template := string(apitest.Call(os.ReadFile("testdata/noecho.yaml")).OK(t))
	stack := &functionStack{t: t, m: m, name: "secretive"}
	stack.id = *apitest.Call(stack.client().CreateStack(t.Context(), &cloudformation.CreateStackInput{
		StackName: &stack.name, TemplateBody: &template, Parameters: functionParameters(parameters), DisableRollback: new(true),
	})).OK(t).StackId
	stack.await("CREATE_FAILED")
	masked("the stack's events", stack.reasons(), "MaxTime", "****")
	c.UntilRunning("compute-1")
	c.Sh("sudo scontrol update nodename=compute-1 state=drain reason=" + password)
	equal(t, "the node has the value", c.RootSh("compute-1", "grep -c 'slowly: "+password+"' /var/log/cloud-init-output.log"), "1")
	m.Kill() // what is to be masked is stored
	m.Up()

	for _, key := range []*rig.Muster{m, viewer} {
		masked("status", key.Run("status"), "MaxTime", "****", "compute")
		masked("status --json", key.Run("status", "--json"), "systemctl stop ****")
		masked("the boot log", key.Run("logs", c.Name, "compute-1"), "password=****", "token=****", "slowly: **** done")
		masked("the stack", key.Run("stacks", "secretive", "--json"), "****")
	}
	masked("errorInfo", m.AWS("pcs", "get-queue", "--cluster-identifier", c.Name, "--queue-identifier", "batch", "--query", "queue.errorInfo"), "****")
	masked("the console", consoleOverview(t, m), "MaxTime", "****")

	// Tools compare what they read with what they sent, so a full key gets resources as they are.
	userData := func(key *rig.Muster) string {
		encoded := key.AWS("ec2", "describe-launch-template-versions", "--launch-template-name", "secretive", "--query", "LaunchTemplateVersions[].LaunchTemplateData.UserData")
		return string(apitest.Call(base64.StdEncoding.DecodeString(encoded)).OK(t))
	}
	contains(t, userData(m), password)
	masked("user data", userData(viewer), "password='****'")
	masked("the queue", viewer.AWS("pcs", "get-queue", "--cluster-identifier", c.Name, "--queue-identifier", "batch"), "MaxTime\t****")
	masked("Cloud Control", viewer.AWS("cloudcontrol", "get-resource", "--type-name", "AWS::PCS::ComputeNodeGroup",
		"--identifier", m.AWS("pcs", "list-compute-node-groups", "--cluster-identifier", c.Name, "--query", "computeNodeGroups[].arn")), `"Name":"****"`)

	m.Run("destroy", "secretive")
	masked("a deleted cluster's log", viewer.Run("logs", c.Name, "--type", "scheduler"), "reason set to: ****")
	masked("the server's log", string(apitest.Call(os.ReadFile(statedir.Dir(m.Home).LogPath())).OK(t)), "****")
}

// consoleOverview signs in to the console as its script does, and returns the first page.
func consoleOverview(t *testing.T, m *rig.Muster) string {
	t.Helper()
	address, ticket, _ := strings.Cut(m.Run("console"), "#sign-in=")
	browser := http.Client{Jar: apitest.Call(cookiejar.New(nil)).OK(t)}
	read := func(response *http.Response, err error) string {
		m.Check(err)
		defer response.Body.Close()
		return string(apitest.Call(io.ReadAll(response.Body)).OK(t))
	}
	request := apitest.Call(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)).OK(t)
	request.Header.Set("X-Muster-Console", read(browser.PostForm(address+"sign-in", url.Values{"ticket": {ticket}}))) //nolint:bodyclose // read closes it
	return read(browser.Do(request))                                                                                  //nolint:bodyclose // read closes it
}

//go:build kubernetes

package kubernetes

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

func TestProviderKeepsOperatorsOffThePodsPort(t *testing.T) {
	t.Parallel()
	s := newSite(t, "").start()
	session, err := sts.NewFromConfig(s.Config()).AssumeRole(t.Context(), &sts.AssumeRoleInput{
		RoleArn: new("arn:aws:iam::000000000000:role/cdk-deploy"), RoleSessionName: new("test"),
	})
	s.Check(err)
	assumed := s.Config()
	assumed.Credentials = credentials.NewStaticCredentialsProvider(*session.Credentials.AccessKeyId, *session.Credentials.SecretAccessKey, *session.Credentials.SessionToken)
	authority, err := os.ReadFile(filepath.Join(statedir.Dir(s.Home).TLSDir(), "authority.pem"))
	s.Check(err)
	roots, endpoint := x509.NewCertPool(), "https://"+s.address
	roots.AppendCertsFromPEM(authority)
	asPod := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: link.ServerName}}}
	for _, client := range []*pcs.Client{s.PCS(), pcs.NewFromConfig(assumed)} {
		_, err := client.ListClusters(t.Context(), nil)
		s.Check(err)
		_, err = client.ListClusters(t.Context(), nil, func(o *pcs.Options) { o.BaseEndpoint, o.HTTPClient = &endpoint, asPod })
		wantWithin(t, fmt.Sprint(err), "AccessDenied", "this port is for Pods", "tls.listen")
	}

	scrape, err := http.NewRequestWithContext(t.Context(), http.MethodGet, endpoint+"/metrics", nil)
	s.Check(err)
	scrape.SetBasicAuth(s.AWSEnv["AWS_ACCESS_KEY_ID"], s.AWSEnv["AWS_SECRET_ACCESS_KEY"])
	reply, err := asPod.Do(scrape)
	s.Check(err)
	text, err := io.ReadAll(reply.Body)
	s.Check(errors.Join(err, reply.Body.Close()))
	wantWithin(t, string(text), "this port is for Pods")

	// The port is free on another address only if the server has not taken them all.
	beside, err := net.Listen("tcp", "127.0.0.2"+s.address[strings.LastIndex(s.address, ":"):])
	s.Check(err)
	s.Check(beside.Close())
}

func TestProviderStaysWithItsKubernetes(t *testing.T) {
	t.Parallel()
	s := newSite(t, "").start()
	s.CreateCluster("lab")
	controller := s.pod("controller").Name
	s.Kill()
	dir := statedir.Dir(s.Home)
	recorded, err := dir.Kubernetes()
	s.Check(err)

	// A second relay gives the same Kubernetes a new address, under the same context.
	moved, settings := relayAPI(t), filepath.Join(s.Home, "muster.yaml")
	s.editSettings(s.api.kubeconfig, moved.kubeconfig)
	wantWithin(t, s.Try("", "up").Stderr, "the cluster lab is in the Kubernetes at "+recorded.Server, "now leads to "+moved.url, dir.KubernetesPath())
	kept, err := dir.Kubernetes()
	s.Check(err)
	wantEqual(t, "the record", kept, recorded)
	recorded.Server = moved.url
	s.Check(dir.SetKubernetes(recorded))
	s.Up()
	wantEqual(t, "the controller's Pod", s.pod("controller").Name, controller)

	s.Check(errors.Join(os.Remove(settings), os.Rename(moved.kubeconfig, moved.kubeconfig+".away")))
	wantWithin(t, s.Try("", "down", "--purge").Stderr, "may still run in the namespace "+s.namespace, dir.KubernetesPath())
	s.Check(os.Rename(moved.kubeconfig+".away", moved.kubeconfig))
	s.Run("down", "--purge")
	rig.UntilEqual(t, "what a purge leaves", "", s.made)
}

func TestARestoredCopyLeavesItsOriginalsPods(t *testing.T) {
	t.Parallel()
	original := newSite(t, "").start()
	c := original.Elastic("lab", 0, 1)
	job := c.Hold("-N1")
	file := filepath.Join(t.TempDir(), "backup.zip")
	original.Run("backup", file)
	before := original.made()

	restored := &site{Muster: rig.New(t, ""), t: t}
	restored.Run("restore", file)
	restored.editSettings(original.address, restored.freeAddress())
	wantWithin(t, restored.Try("", "up").Stderr, "is a restored copy", "in the namespace "+original.namespace, "--take-over")
	restored.Run("down", "--purge")
	wantEqual(t, "the original's objects", original.made(), before)
	c.Release(job)
}

// It cordons a machine, so no other test may run beside it.
func TestProviderMakesADrainWaitForAJob(t *testing.T) {
	s := newSite(t, "").start()
	c := s.CreateCluster("lab")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 1))
	job := c.Hold("-N1")
	busy := s.busyPod()

	output, err := os.Create(filepath.Join(t.TempDir(), "drain"))
	s.Check(err)
	defer func() { _ = output.Close() }()
	said := func() string {
		text, err := os.ReadFile(output.Name())
		s.Check(err)
		return string(text)
	}
	drain := s.Command(t.Context(), "kubectl", s.kubectlArgs("drain", busy.Spec.NodeName, "--delete-emptydir-data", "--timeout", rig.Patience.String(),
		"--pod-selector", "muster/node=compute-1,muster/cluster="+busy.Labels["muster/cluster"])...)
	drain.Stdout, drain.Stderr = output, output
	defer s.kubectl("uncordon", busy.Spec.NodeName)
	s.Check(drain.Start())
	rig.Until(t, "the budget to refuse", func() string {
		if text := said(); !strings.Contains(text, "disruption budget") {
			return "kubectl has said: " + text
		}
		return ""
	})
	c.Release(job)
	if err := drain.Wait(); err != nil {
		t.Fatalf("kubectl drain: %v\n%s", err, said())
	}
	wantEqual(t, "the Pod", s.kubectl("get", "pod", busy.Name, "--ignore-not-found", "--output", "name"), "")
}

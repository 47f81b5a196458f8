package imds

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	sdk "github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

const mac = "02:00:0a:01:00:05"

func loginBoot() link.Boot {
	return link.Boot{
		InstanceID: "i-0abc", Hostname: "compute-1", AccountID: "111122223333", Region: "eu-west-2",
		LaunchedAt: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), SecretAccessKey: "root's own", RoleKeyID: "ROLE0ABC", RoleSecret: "for jobs",
	}
}

func nodeBoot() link.Boot {
	boot := loginBoot()
	boot.Node = link.Node{
		InstanceType: "c7a.large", ImageID: "ami-1", Zone: "eu-west-2b", ZoneID: "euw2-az3", VPCID: "vpc-1", SubnetID: "subnet-1",
		SecurityGroupIDs: []string{"sg-1", "sg-2"}, ProfileARN: "arn:aws:iam::111122223333:instance-profile/aws-pcs/nodes", Spot: true,
		Tags:    map[string]string{"aws:pcs:cluster-id": "pcs_1", "Cost centre": ""},
		KeyName: "mine", PublicKey: "ssh-ed25519 AAAA mine", UserData: []byte("\x1f\x8b\x00binary"),
	}
	return boot
}

func service(boot link.Boot) *Service {
	s := New(boot)
	s.network = func() (netInterface, bool) { return netInterface{mac, netip.MustParsePrefix("10.1.0.5/20")}, true }
	s.toldOfV1.Do(func() {}) // the notice would go to a file of the host's
	return s
}

func call(s *Service, method, path string, headers ...string) (int, string) {
	request, reply := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	s.ServeHTTP(reply, request)
	return reply.Code, reply.Body.String()
}

func get(s *Service, path string) (int, string) {
	_, token := call(s, http.MethodPut, "/latest/api/token", ttlHeader, "60")
	return call(s, http.MethodGet, path, tokenHeader, token)
}

func TestItems(t *testing.T) {
	s := service(nodeBoot())
	const nic = "/latest/meta-data/network/interfaces/macs/"
	for path, want := range map[string]string{
		"/":                                   "latest",
		"/latest":                             "dynamic/\nmeta-data/\nuser-data",
		"/latest/user-data":                   "\x1f\x8b\x00binary",
		"//latest/meta-data//instance-id/":    "i-0abc",
		"/2021-03-23/meta-data/instance-id":   "i-0abc",
		"/latest/meta-data/local-ipv4":        "10.1.0.5",
		"/latest/meta-data/placement":         "availability-zone\navailability-zone-id\nregion",
		"/latest/meta-data/public-keys/":      "0=mine",
		"/latest/meta-data/public-keys/0/":    "openssh-key",
		"/latest/meta-data/tags/instance":     "Cost centre\naws:pcs:cluster-id",
		nic:                                   mac + "/",
		nic + mac + "/security-group-ids":     "sg-1\nsg-2",
		nic + mac + "/subnet-ipv4-cidr-block": "10.1.0.0/20",

		"/latest/meta-data/instance-life-cycle":              "spot",
		"/latest/meta-data/iam/security-credentials/":        "nodes",
		"/latest/meta-data/public-keys/0/openssh-key":        "ssh-ed25519 AAAA mine\n",
		"/latest/meta-data/tags/instance/aws:pcs:cluster-id": "pcs_1",
		"/latest/meta-data/tags/instance/Cost%20centre":      "",
	} {
		if status, got := get(s, path); status != http.StatusOK || got != want {
			t.Errorf("%s: got %d %q, want %q", path, status, got, want)
		}
	}
	for _, path := range []string{"/meta-data/instance-id", "/newest/meta-data/instance-id", "/latest/meta-data/instance", "/latest/meta-data/public-ipv4"} {
		if status, got := get(s, path); status != http.StatusNotFound {
			t.Errorf("%s: got %d %q, want 404", path, status, got)
		}
	}
}

func TestAllThatIsListedIsThereAndRootsKeyIsNot(t *testing.T) {
	for _, boot := range []link.Boot{nodeBoot(), loginBoot()} {
		s, values := service(boot), 0
		for paths := []string{"/latest/"}; len(paths) > 0; paths = paths[1:] {
			status, body := get(s, strings.ReplaceAll(paths[0], " ", "%20"))
			if status != http.StatusOK || strings.Contains(body, boot.SecretAccessKey) {
				t.Fatalf("%s: %d %q", paths[0], status, body)
			}
			if !strings.HasSuffix(paths[0], "/") {
				values++
				continue
			}
			for name := range strings.SplitSeq(body, "\n") {
				paths = append(paths, paths[0]+strings.Replace(name, "=mine", "/", 1))
			}
		}
		if values < 20 {
			t.Errorf("the walk found %d values", values)
		}
	}
}

func TestSpotNoticeAppearsWhenGiven(t *testing.T) {
	s := service(nodeBoot())
	const path = "/latest/meta-data/spot/instance-action"
	if status, _ := get(s, path); status != http.StatusNotFound {
		t.Fatalf("before the notice: %d", status)
	}
	s.Interrupt(time.Date(2026, 3, 4, 6, 6, 7, 8, time.FixedZone("", 3600)))
	if _, got := get(s, path); got != `{"action": "terminate", "time": "2026-03-04T05:06:07Z"}` {
		t.Fatalf("after the notice: %q", got)
	}
}

func TestTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := service(nodeBoot())
		expect := func(want int, method, path string, headers ...string) string {
			t.Helper()
			status, body := call(s, method, path, headers...)
			if status != want || status != http.StatusOK && body != "" {
				t.Errorf("%s %s %q: got %d %q, want %d", method, path, headers, status, body, want)
			}
			return body
		}
		const issue, item = "/latest/api/token", "/latest/meta-data/instance-id"
		for _, ttl := range []string{"", "0", "-1", "21601", "1.5", "99999999999999999999"} {
			expect(400, "PUT", issue, ttlHeader, ttl)
		}
		expect(403, "PUT", issue, ttlHeader, "60", "X-Forwarded-For", "10.0.0.1")
		expect(405, "GET", issue, ttlHeader, "60")

		token := expect(200, "PUT", issue, ttlHeader, "21600")
		other := nodeBoot()
		other.SecretAccessKey = "another instance's"
		for _, bad := range []string{"", "AAAA", "%", token[:20], service(other).tokenUntil(time.Now().Add(time.Hour))} {
			expect(401, "GET", item, tokenHeader, bad)
		}
		expect(405, "POST", item, tokenHeader, token)

		s = service(nodeBoot()) // a reboot
		<-time.After(6*time.Hour - time.Second)
		expect(200, "GET", item, tokenHeader, token)
		<-time.After(time.Second)
		expect(401, "GET", item, tokenHeader, token)
	})
}

func TestTheSDKGetsIdentityAndCredentials(t *testing.T) {
	for zone, boot := range map[string]link.Boot{"eu-west-2b": nodeBoot(), "eu-west-2a": loginBoot()} {
		server := httptest.NewServer(service(boot))
		defer server.Close()
		client := sdk.New(sdk.Options{Endpoint: server.URL + "/", ClientEnableState: sdk.ClientEnabled})

		id, err := client.GetInstanceIdentityDocument(t.Context(), nil)
		if err != nil || id.AvailabilityZone != zone || id.PrivateIP != "10.1.0.5" || !id.PendingTime.Equal(boot.LaunchedAt) {
			t.Fatalf("identity: %+v, %v", id, err)
		}
		key, err := ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = client }).Retrieve(t.Context())
		if err != nil || key.AccessKeyID != "ROLE0ABC" || key.SecretAccessKey != "for jobs" || key.SessionToken == "" || key.Expired() {
			t.Fatalf("credentials: %+v, %v", key, err)
		}
		raw, err := client.GetDynamicData(t.Context(), &sdk.GetDynamicDataInput{Path: "instance-identity/document"})
		if err != nil {
			t.Fatal(err)
		}
		if text, _ := io.ReadAll(raw.Content); !strings.Contains(string(text), "\n  \"region\" : \"eu-west-2\",\n") {
			t.Fatalf("the document is not laid out as EC2's:\n%s", text)
		}
	}
}

func TestChangedTagsReplaceThoseOfTheLaunch(t *testing.T) {
	s := service(nodeBoot())
	s.SetTags(map[string]string{"Name": "late", "aws:pcs:cluster-id": "pcs_1"})
	_, keys := get(s, "/latest/meta-data/tags/instance")
	_, name := get(s, "/latest/meta-data/tags/instance/Name")
	if keys != "Name\naws:pcs:cluster-id" || name != "late" {
		t.Errorf("got the keys %q and the name %q", keys, name)
	}
}

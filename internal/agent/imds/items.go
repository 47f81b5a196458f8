package imds

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net"
	"net/netip"
	"path"
	"runtime"
	"strings"
	"time"
)

// credentialLife is how far off the role's key always says that its end is.
// The key really lasts as long as the instance.
const credentialLife = 6 * time.Hour

// items is built for each request, so an idle service holds none of it.
func (s *Service) items() tree {
	boot, node, t := s.boot, s.boot.Node, tree{}
	lifeCycle := "on-demand"
	if node.Spot {
		lifeCycle = "spot"
	}
	t.add("", tree{"user-data": string(node.UserData)})
	t.add("meta-data/", tree{
		"ami-id": node.ImageID, "ami-launch-index": "0",
		"instance-id": boot.InstanceID, "instance-type": node.InstanceType,
		"instance-life-cycle": lifeCycle, "instance-action": "none",
		"hostname": boot.Hostname, "local-hostname": boot.Hostname,
		"placement/region": boot.Region, "placement/availability-zone": s.zone(), "placement/availability-zone-id": node.ZoneID,
		"services/domain": "amazonaws.com", "services/partition": "aws",
	})
	if changed := s.tags.Load(); changed != nil {
		node.Tags = *changed
	}
	for key, value := range node.Tags { // a tag may be empty
		t["meta-data/tags/instance/"+key] = value
	}
	if node.PublicKey != "" {
		t.add("meta-data/public-keys/", tree{"": "0=" + node.KeyName, "0/openssh-key": strings.TrimSpace(node.PublicKey) + "\n"})
	}
	if at := s.interruptAt.Load(); at != nil {
		t.add("meta-data/spot/", tree{"instance-action": spotAction(*at), "termination-time": stamp(*at)})
	}
	t.add("meta-data/iam/", s.roleItems())

	var address string
	if nic, up := s.network(); up {
		address = nic.address.Addr().String()
		t.add("meta-data/", tree{"local-ipv4": address, "mac": nic.mac})
		t.add("meta-data/network/interfaces/macs/"+nic.mac+"/", tree{
			"device-number": "0", "mac": nic.mac, "owner-id": boot.AccountID,
			"local-hostname": boot.Hostname, "local-ipv4s": address,
			"subnet-id": node.SubnetID, "subnet-ipv4-cidr-block": nic.address.Masked().String(),
			"vpc-id": node.VPCID, "security-group-ids": strings.Join(node.SecurityGroupIDs, "\n"),
		})
	}
	t["dynamic/instance-identity/document"] = s.identity(address)
	return t
}

// zone gives the built-in login instance, which is in none, its region's first.
func (s *Service) zone() string { return cmp.Or(s.boot.Node.Zone, s.boot.Region+"a") }

func (s *Service) identity(address string) string {
	architecture := runtime.GOARCH
	if architecture == "amd64" {
		architecture = "x86_64"
	}
	return document(struct {
		AccountID    string `json:"accountId"`
		Architecture string `json:"architecture"`
		Zone         string `json:"availabilityZone"`
		ImageID      string `json:"imageId,omitempty"`
		InstanceID   string `json:"instanceId"`
		InstanceType string `json:"instanceType,omitempty"`
		PendingTime  string `json:"pendingTime"`
		PrivateIP    string `json:"privateIp,omitempty"`
		Region       string `json:"region"`
		Version      string `json:"version"`
	}{
		s.boot.AccountID, architecture, s.zone(), s.boot.Node.ImageID, s.boot.InstanceID,
		s.boot.Node.InstanceType, stamp(s.boot.LaunchedAt), address, s.boot.Region, "2017-09-30",
	})
}

// roleItems names the role after its instance profile. Clients only ever pass the name back.
func (s *Service) roleItems() tree {
	profile := cmp.Or(s.boot.Node.ProfileARN, "arn:aws:iam::"+s.boot.AccountID+":instance-profile/AWSPCS-login")
	now := time.Now()
	return tree{
		"info": document(struct {
			Code, LastUpdated string
			ProfileARN        string `json:"InstanceProfileArn"`
		}{"Success", stamp(now), profile}),
		"security-credentials/" + path.Base(profile): document(struct {
			Code, LastUpdated, Type            string
			AccessKeyID                        string `json:"AccessKeyId"`
			SecretAccessKey, Token, Expiration string
		}{
			"Success", stamp(now), "AWS-HMAC", s.boot.RoleKeyID, s.boot.RoleSecret,
			// Clients insist on a session token. The server goes by the key alone.
			base64.StdEncoding.EncodeToString([]byte("session of " + s.boot.InstanceID)), stamp(now.Add(credentialLife)),
		}),
	}
}

func spotAction(at time.Time) string { return `{"action": "terminate", "time": "` + stamp(at) + `"}` }

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// document lays JSON out as EC2 does, since scripts pick it apart with grep and awk.
func document(fields any) string {
	text, _ := json.MarshalIndent(fields, "", "  ") // it holds only strings
	return strings.ReplaceAll(string(text), `": "`, `" : "`)
}

type netInterface struct {
	mac     string
	address netip.Prefix
}

// primaryInterface is the first that has an IPv4 address, loopback apart.
func primaryInterface() (netInterface, bool) {
	interfaces, _ := net.Interfaces() // with none, the items are left out
	for _, candidate := range interfaces {
		addresses, _ := candidate.Addrs()
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			if err == nil && prefix.Addr().Is4() && candidate.Flags&net.FlagLoopback == 0 {
				return netInterface{candidate.HardwareAddr.String(), prefix}, true
			}
		}
	}
	return netInterface{}, false
}

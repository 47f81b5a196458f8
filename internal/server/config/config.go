package config

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/muster-hpc/muster/internal/provider"
)

// Config is the settings of muster.yaml. Every one is optional.
type Config struct {
	// Listen and Egress are empty to keep what the last server used.
	Listen string `yaml:"listen"`
	Egress string `yaml:"egress"`
	TLS    TLS    `yaml:"tls"`
	// Provider runs the clusters whose tags name none.
	Provider string `yaml:"provider"`
	// Providers are others that a cluster's tag may name.
	Providers []string `yaml:"providers"`
	// Network is the /16 that instances' addresses come from. Empty finds a free one.
	Network string `yaml:"network"`
	// Overcommit lets the nodes' shapes add up to more than the host has.
	Overcommit bool `yaml:"overcommit"`
	// DiskGiB is the size of an instance's disk, unless its launch template has one.
	DiskGiB           int            `yaml:"diskGiB"`
	RequestsPerSecond int            `yaml:"requestsPerSecond"`
	Quotas            Quotas         `yaml:"quotas"`
	Boot              Boot           `yaml:"boot"`
	InstanceTypes     []InstanceType `yaml:"instanceTypes"`
	FileSystems       []FileSystem   `yaml:"fileSystems"`
	Users             []User         `yaml:"users"`
	Groups            []Group        `yaml:"groups"`
	Host              Host           `yaml:"host"`
	Kubernetes        Kubernetes     `yaml:"kubernetes"`
}

// Quotas are the most of each resource.
type Quotas struct {
	ClustersPerRegion    int `yaml:"clustersPerRegion"`
	NodeGroupsPerCluster int `yaml:"nodeGroupsPerCluster"`
	QueuesPerCluster     int `yaml:"queuesPerCluster"`
}

// Default is the configuration without a muster.yaml.
func Default() Config {
	return Config{
		Provider: provider.Local, Overcommit: true, DiskGiB: 50, RequestsPerSecond: 20000, Quotas: Quotas{100, 100, 100},
		Boot: Boot{ScriptTimeout: "15m", EvidenceDays: 14, EvidenceMiB: 1024},

		Kubernetes: DefaultKubernetes(),
	}
}

// Digest changes with every setting that no flag can give, and with the CA file.
func (c Config) Digest() string {
	c.Listen, c.Egress = "", ""
	certificates, _ := c.Boot.ExtraCAs()            // Load has checked it
	text, _ := json.Marshal([]any{c, certificates}) // it is plain data
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// Range returns Network, or the zero prefix if that is empty.
func (c Config) Range() (netip.Prefix, error) {
	if c.Network == "" {
		return netip.Prefix{}, nil
	}
	prefix, err := netip.ParsePrefix(c.Network)
	if err != nil || !prefix.Addr().Is4() || prefix.Bits() != 16 || prefix != prefix.Masked() {
		return netip.Prefix{}, fmt.Errorf("must be an IPv4 /16 such as 10.210.0.0/16, not %q", c.Network)
	}
	return prefix, nil
}

// CheckListen accepts "", and a loopback address with a port.
func CheckListen(address string) error {
	if address == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return fmt.Errorf("must be an address and a port such as 127.0.0.1:7275, not %q", address)
	}
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("%q is not a loopback address, and this port has no TLS; use 127.0.0.1:%s, and tls.listen in muster.yaml for other machines", address, port)
	}
	return nil
}

// CheckEgress accepts "", "nat" and "none".
func CheckEgress(egress string) error {
	if egress != "" && egress != "nat" && egress != "none" {
		return fmt.Errorf("must be nat or none, not %q", egress)
	}
	return nil
}

func checkDiskSize(gib int) error {
	if gib < 1 || gib > 4096 {
		return fmt.Errorf("must be from 1 to 4096, not %d", gib)
	}
	return nil
}

// check returns the first bad setting's path, and what is wrong with it.
func (c Config) check() (path string, err error) {
	positive := func(n int) error {
		if n < 1 {
			return errors.New("must be 1 or more")
		}
		return nil
	}
	_, rangeErr := c.Range()
	_, timeoutErr := c.Boot.Timeout()
	_, caErr := c.Boot.ExtraCAs()
	_, typesErr := c.Catalog()
	for _, setting := range []struct {
		path string
		err  error
	}{
		{"listen", CheckListen(c.Listen)},
		{"egress", CheckEgress(c.Egress)},
		{"provider", checkProviders(c.Provider)},
		{"providers", checkProviders(c.Providers...)},
		{"network", rangeErr},
		{"diskGiB", checkDiskSize(c.DiskGiB)},
		{"requestsPerSecond", positive(c.RequestsPerSecond)},
		{"quotas.clustersPerRegion", positive(c.Quotas.ClustersPerRegion)},
		{"quotas.nodeGroupsPerCluster", positive(c.Quotas.NodeGroupsPerCluster)},
		{"quotas.queuesPerCluster", positive(c.Quotas.QueuesPerCluster)},
		{"boot.scriptTimeout", timeoutErr},
		{"boot.caFile", caErr},
		{"boot.evidenceDays", positive(c.Boot.EvidenceDays)},
		{"boot.evidenceMiB", positive(c.Boot.EvidenceMiB)},
		{"instanceTypes", typesErr},
	} {
		if setting.err != nil {
			return setting.path, setting.err
		}
	}
	if path, err := c.TLS.check(); err != nil {
		return path, err
	}
	if path, err := c.checkFileSystems(); err != nil {
		return path, err
	}
	if path, err := c.Kubernetes.check(c.UsesKubernetes()); err != nil {
		return path, err
	}
	if path, err := c.checkHost(); err != nil {
		return path, err
	}
	return c.checkAccounts()
}

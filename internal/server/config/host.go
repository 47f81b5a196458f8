package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/pcs/hostusers"
)

// Host is what clusters take from the machine that runs the server, and offer on it.
type Host struct {
	SSH      []PublishedSSH `yaml:"ssh"`
	Accounts HostAccounts   `yaml:"accounts"`
	// Home is the directory that every cluster has as /home.
	Home string `yaml:"home"`
	// GPUs are the names of CDI devices.
	GPUs []string `yaml:"gpus"`
	// LoginMachines are the addresses of machines that may join clusters with sackd.
	LoginMachines []string `yaml:"loginMachines"`
}

// PublishedSSH is an address of the host's that leads to a cluster's login instance.
type PublishedSSH struct {
	Cluster string `yaml:"cluster"`
	Region  string `yaml:"region"`
	Listen  string `yaml:"listen"`
}

// HostAccounts names the host's accounts that every instance has.
type HostAccounts struct {
	Group     string `yaml:"group"`
	SudoGroup string `yaml:"sudoGroup"`
	Refresh   string `yaml:"refresh"`
}

const (
	maxHostEntries = 64
	defaultRefresh = "30s"
)

// HomeDir is Home as a clean path, or "".
func (h Host) HomeDir() string {
	if h.Home == "" {
		return ""
	}
	return filepath.Clean(h.Home)
}

// Peers returns LoginMachines, which Load has checked.
func (h Host) Peers() (peers []netip.Addr) {
	for _, machine := range h.LoginMachines {
		peers = append(peers, netip.MustParseAddr(machine))
	}
	return peers
}

// Ports returns SSH with its defaults filled in.
func (h Host) Ports() (ports []hostusers.Port) {
	for _, ssh := range h.SSH {
		ports = append(ports, hostusers.Port{Region: cmp.Or(ssh.Region, account.DefaultRegion), Cluster: ssh.Cluster, Listen: ssh.Listen})
	}
	return ports
}

// Site returns the settings of package site.
func (c Config) Site() hostusers.Settings {
	accounts := c.Host.Accounts
	refresh, _ := time.ParseDuration(cmp.Or(accounts.Refresh, defaultRefresh)) // Load has checked it
	return hostusers.Settings{
		Declared: c.Accounts(), Group: accounts.Group, SudoGroup: accounts.SudoGroup, Refresh: refresh,
		Home: c.Host.HomeDir(), Ports: c.Host.Ports(),
	}
}

// checkHost returns the first bad setting's path, and what is wrong with it.
func (c Config) checkHost() (path string, err error) {
	h := c.Host
	if max(len(h.SSH), len(h.GPUs), len(h.LoginMachines)) > maxHostEntries {
		return "host", fmt.Errorf("ssh, gpus and loginMachines take at most %d entries each", maxHostEntries)
	}
	for _, check := range []func() (string, error){h.checkSSH, h.Accounts.check, c.checkHome, h.checkGPUs, h.checkLoginMachines} {
		if path, err := check(); err != nil {
			return path, err
		}
	}
	return "", nil
}

func (h Host) checkSSH() (string, error) {
	ports := h.Ports()
	for i, port := range ports {
		entry := fmt.Sprintf("host.ssh[%d]", i)
		address, err := netip.ParseAddrPort(port.Listen)
		switch {
		case port.Cluster == "":
			return entry, errors.New("needs the name of a cluster")
		case err != nil || address.Port() == 0:
			return entry + ".listen", fmt.Errorf("must be an address and a port, such as 0.0.0.0:2222 for every IPv4 address of the host, not %q", port.Listen)
		case slices.ContainsFunc(ports[:i], func(other hostusers.Port) bool { return other.Listen == port.Listen }):
			return entry + ".listen", fmt.Errorf("%s is given twice; choose another port", port.Listen)
		}
	}
	return "", nil
}

func (a HostAccounts) check() (string, error) {
	const path = "host.accounts"
	refresh, err := time.ParseDuration(cmp.Or(a.Refresh, defaultRefresh))
	switch {
	case a.Group == "" && a != HostAccounts{}:
		return path, errors.New("needs a group, whose members are the accounts")
	case strings.ContainsFunc(a.Group+a.SudoGroup, func(r rune) bool { return r == ':' || unicode.IsControl(r) }):
		return path, errors.New("group and sudoGroup must each be one name, as `getent group` shows it")
	case err != nil || refresh < time.Second:
		return path + ".refresh", fmt.Errorf("must be a time of 1s or more, with its unit, not %q", a.Refresh)
	}
	return "", nil
}

func (c Config) checkHome() (string, error) {
	if c.Host.Home == "" {
		return "", nil
	}
	if !filepath.IsAbs(c.Host.Home) {
		return "host.home", fmt.Errorf("must be an absolute path such as /home, not %q", c.Host.Home)
	}
	for i, f := range c.FileSystems {
		if !f.HostDir().MapOwners {
			return fmt.Sprintf("fileSystems[%d].mapOwners", i), errors.New("cannot be false with host.home, which gives users their ids of the host everywhere; remove it")
		}
	}
	return "", nil
}

func (h Host) checkGPUs() (string, error) {
	for i, gpu := range h.GPUs {
		kind, name, _ := strings.Cut(gpu, "=")
		switch entry := fmt.Sprintf("host.gpus[%d]", i); {
		case !strings.Contains(kind, "/") || name == "":
			return entry, fmt.Errorf("must be a CDI device's full name, such as nvidia.com/gpu=0, not %q", gpu)
		case name == "all":
			return entry, fmt.Errorf("would count as one GPU; list each, as %s=0 and so on", kind)
		case slices.Contains(h.GPUs[:i], gpu):
			return entry, fmt.Errorf("%s is given twice; remove one", gpu)
		}
	}
	return "", nil
}

func (h Host) checkLoginMachines() (string, error) {
	for i, machine := range h.LoginMachines {
		if address, err := netip.ParseAddr(machine); err != nil || !address.Is4() || !address.IsGlobalUnicast() {
			return fmt.Sprintf("host.loginMachines[%d]", i), fmt.Errorf("must be another machine's IPv4 address, such as 192.168.1.20, not %q", machine)
		}
	}
	return "", nil
}

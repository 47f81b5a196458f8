package amazon

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// builtIn are the packages whose work Muster does itself: the clients of shared
// file systems, and a repository whose contents Debian has anyway.
const builtIn = `amazon-efs-utils nfs-utils lustre lustre2.10 lustre-client kmod-lustre-client epel epel-release`

// awsOnly are agents of services that Muster does not have.
const awsOnly = `amazon-cloudwatch-agent amazon-ssm-agent aws-cfn-bootstrap`

// debianNames has a line for each Debian package, or set of them joined by ",",
// followed by its names on Amazon Linux. Names that the rules in debianPackages
// get right are left out.
const debianNames = `
	apache2 httpd
	awscli awscli-2 aws-cli
	bind9-dnsutils bind-utils
	build-essential @development @development-tools
	cron cronie
	curl curl-minimal
	debianutils which
	default-jdk-headless java-devel
	default-jre-headless java
	docker.io,docker-cli docker
	g++ gcc-c++
	gfortran gcc-gfortran
	gnupg gnupg2
	iproute2 iproute
	iputils-ping iputils
	ldap-utils openldap-clients
	libbz2-dev bzip2-devel
	libc6-dev glibc-devel
	libcurl4-openssl-dev libcurl-devel
	libldap-dev openldap-devel
	liblzma-dev xz-devel
	libnuma-dev numactl-devel
	libpam0g-dev pam-devel
	libslurm-dev slurm-devel
	libsqlite3-dev sqlite-devel
	libssl-dev openssl-devel
	lmod Lmod
	mariadb-client mariadb mariadb105 mysql
	netcat-openbsd nc nmap-ncat
	openjdk-21-jdk-headless java-21-amazon-corretto-devel
	openjdk-21-jre-headless java-21-amazon-corretto java-21-amazon-corretto-headless
	openmpi-bin openmpi
	openssh-client openssh-clients
	passwd shadow-utils
	pkgconf pkgconfig
	procps procps-ng
	python3-dev python3-devel python-devel
	python3-pip pip python-pip
	r-base R
	rustc rust
	sqlite3 sqlite
	uuid-dev libuuid-devel
	vim vim-enhanced
	xz-utils xz
	zlib1g-dev zlib-devel`

// debianPackages returns what Debian calls a package of Amazon Linux.
func debianPackages(name string) ([]string, error) {
	switch {
	case strings.HasSuffix(name, ".rpm") || strings.Contains(name, "://"):
		return nil, fmt.Errorf("%.200q is an RPM file, and this node runs Debian; install Debian's package by name, or a .deb file with apt-get",
			name)
	case among(name, awsOnly):
		return nil, fmt.Errorf("%s needs an AWS service that Muster does not have; leave it out, and read a node's output with `muster logs`",
			name)
	}
	for line := range strings.Lines(strings.TrimSpace(debianNames)) {
		if debian, names, _ := strings.Cut(strings.TrimSpace(line), " "); among(name, names) {
			return strings.Split(debian, ","), nil
		}
	}
	// To apt, a closing "-" means removal and other signs make a pattern.
	if !regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._+-]*[A-Za-z0-9+])?$`).MatchString(name) {
		return nil, fmt.Errorf("%.200q is not a package's name; give plain names, with no pattern, path or version", name)
	}
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	if library, isHeaders := strings.CutSuffix(name, "-devel"); isHeaders {
		name = "lib" + strings.TrimPrefix(library, "lib") + "-dev"
	}
	return []string{name}, nil
}

// plainName drops a name's architecture.
func plainName(name string) string {
	for _, architecture := range []string{".x86_64", ".aarch64", ".noarch"} {
		name = strings.TrimSuffix(name, architecture)
	}
	return name
}

// inventory holds the version of each installed package.
type inventory map[string]string

func (s shim) inventory() (inventory, error) {
	var list bytes.Buffer
	if err := s.run(&list, "dpkg-query", "--show", "--showformat", `${db:Status-Status} ${Package} ${Version}\n`); err != nil {
		return nil, fmt.Errorf("list the installed packages with dpkg-query: %w", err)
	}
	installed := inventory{}
	for line := range strings.Lines(list.String()) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "installed" {
			installed[fields[1]] = fields[2]
		}
	}
	for name := range strings.FieldsSeq(builtIn) {
		installed[name] = "0-muster"
	}
	return installed, nil
}

// version is "" unless a package is installed, under either system's name.
func (i inventory) version(name string) string {
	if i[name] != "" {
		return i[name]
	}
	packages, _ := debianPackages(name) // what cannot be installed is not
	var version string
	for _, debian := range packages {
		version = i[debian]
		if version == "" {
			break
		}
	}
	return version
}

# Installs Debian's updates. It runs inside the image, with MIRROR and
# SECURITY_MIRROR in its environment, and the same without their passwords as
# PUBLIC_MIRROR and PUBLIC_SECURITY_MIRROR.

. /etc/os-release
if [ "${ID:-} ${VERSION_ID:-}" != "debian 13" ]; then
	echo "the image is ${PRETTY_NAME:-not Debian}, and only Debian 13 can be refreshed; update it with --script, or import a newer one" >&2
	exit 1
fi

# The security archive has a key of its own, which came in the main archive's
# signed package debian-archive-keyring.
update_sources() {
	printf 'deb %s trixie-updates main\n' "$1"
	printf 'deb [signed-by=/usr/share/keyrings/debian-archive-trixie-security-automatic.gpg] %s trixie-security main\n' "$2"
}

# The passwords stay in /run, which is no part of the image.
printf 'deb %s trixie main\n' "$MIRROR" >/run/sources.list
update_sources "$MIRROR" "$SECURITY_MIRROR" >>/run/sources.list
apt_get() { apt-get -o Dir::Etc::SourceList=/run/sources.list -o Dir::Etc::SourceParts=- "$@"; }

# Some packages make a key or an id at every upgrade that finds none, and all nodes would then share it.
identities() {
	for file in /etc/ssh/ssh_host_* /etc/munge/munge.key /var/lib/dbus/machine-id /etc/machine-id; do
		if [ -s "$file" ]; then echo "$file"; fi
	done
}
identities >/run/identities

apt_get update --error-on=any
apt_get upgrade --with-new-pkgs --yes --no-install-recommends -o Dpkg::Use-Pty=false -o Dpkg::Options::=--force-confold

identities | grep -vxF -f /run/identities | xargs rm -f
[ -e /etc/machine-id ] || : >/etc/machine-id

# What user data or a later build installs then has the updates too.
if ! grep -rqs trixie-security /etc/apt/sources.list /etc/apt/sources.list.d; then
	update_sources "$PUBLIC_MIRROR" "$PUBLIC_SECURITY_MIRROR" >/etc/apt/sources.list.d/debian-updates.list
fi

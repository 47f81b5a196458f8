#!/bin/sh
# Makes the guest in the folder given: Debian 13 with systemd, as vmlinuz,
# initrd.img and root.ext4. It has what `make deps` installs to run nodes.
set -eu
out=$1
repo=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=scripts/debian.sh
. "$repo/scripts/debian.sh"

# apt downloads as an unprivileged user, who may not reach into the repository.
stage=$(mktemp -d)
trap 'rm -rf --one-file-system "$stage"' EXIT
trap 'exit 1' HUP INT TERM
chmod 755 "$stage"
install -m 644 "$repo/internal/provider/image/stock/debian-13-archive-key.asc" "$stage/key.asc"
write_apt_settings >"$stage/apt.conf"
mirror=$(debian_mirror)

root=$stage/root
unshare --mount mmdebstrap --mode=root --variant=apt --format=directory \
	--aptopt="$stage/apt.conf" --dpkgopt=force-unsafe-io \
	--include=linux-image-cloud-amd64,zstd,systemd-sysv,udev,dbus \
	--include=runc,nftables,slirp4netns,iproute2,mount,e2fsprogs \
	trixie "$root" "deb [signed-by=$stage/key.asc] $mirror trixie main"

echo guest >"$root/etc/hostname"
: >"$root/etc/resolv.conf"
cat >"$root/etc/fstab" <<-END
	LABEL=payload /payload ext4 defaults
	LABEL=layers /payload/cache/images/layers ext4 noatime
END
cp -L "$root/vmlinuz" "$root/initrd.img" "$out"
mke2fs -q -t ext4 -L root -d "$root" "$out/root.ext4" 16G

# Turns a fresh Debian tree into the stock image. It runs inside that tree.

# /home is a volume, so the agent makes the home directory.
groupadd --gid 1000 ec2-user
useradd --uid 1000 --gid 1000 --shell /bin/bash --home-dir /home/ec2-user --no-create-home ec2-user

# The group has no members. The agent gives it to `muster exec` and not to jobs.
groupadd --system wheel
echo '%wheel ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/wheel
chmod 440 /etc/sudoers.d/wheel

# Scripts for Amazon Linux write bash after #!/bin/sh. The diversion outlasts upgrades of dash.
dpkg-divert --quiet --local --no-rename --add /usr/bin/sh
ln -sf bash /usr/bin/sh

echo 'en_US.UTF-8 UTF-8' >>/etc/locale.gen
locale-gen

# Debian's set-up of Lmod takes ten times as long as the rest of a login shell's start, and slows every
# script through BASH_ENV. So only people get it, for its completion, and commands get the two functions.
dpkg-divert --quiet --local --rename --divert /etc/lmod/profile.sh --add /etc/profile.d/lmod.sh
cat >/etc/profile.d/lmod.sh <<'END'
case $- in
*i*) . /etc/lmod/profile.sh ;;
*)
	export MODULESHOME=/usr/share/lmod/lmod LMOD_CMD=/usr/share/lmod/lmod/libexec/lmod
	[ -n "${MODULEPATH+set}" ] || export MODULEPATH="$(sed -n 's/[ #].*//; /./p' /etc/lmod/modulespath | paste -sd:)"
	module() { eval "$("$LMOD_CMD" bash "$@")"; }
	ml() { eval "$("$MODULESHOME/libexec/ml_cmd" "$@")"; }
	[ -z "${BASH_VERSION-}" ] || export -f module ml
	;;
esac
END

# Between nodes of one host, Open MPI's handshake before a message costs as much as the message. This is the most
# that it can send without one to a rank that has the defaults, whose buffers are of btl_tcp_max_send_size.
printf '\nbtl_tcp_eager_limit = 131072\n' >>/etc/openmpi/openmpi-mca-params.conf

# Installing a package must not start its daemon.
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d

find /etc/slurm -mindepth 1 -delete

# Every node starts from these files, so they hold no secret and no identity.
# mmdebstrap's apt settings are the build host's, perhaps with a proxy password.
rm -f /etc/ssh/ssh_host_* /etc/munge/munge.key /var/lib/dbus/machine-id \
	/etc/apt/apt.conf.d/99mmdebstrap /etc/resolv.conf /etc/hostname
: >/etc/machine-id
: >/etc/resolv.conf
echo localhost >/etc/hostname
printf '127.0.0.1 localhost\n::1 localhost\n' >/etc/hosts

# The essential packages are unpacked before dpkg's exclusions apply.
find /usr/share/doc -type f ! -name copyright -delete
rm -rf /usr/share/info/* /usr/share/locale/*/ /usr/share/man/*/*

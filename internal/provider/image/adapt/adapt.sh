# Makes an imported image fit to be a node. It runs in the image, with SLURMD,
# COMMANDS and CONFIG (where its Slurm is), PROFILE (its variables as a script),
# and MARKER if it is to boot systemd.

append() {
	[ -z "$(tail -c 1 "$1")" ] || echo >>"$1"
	printf '%s\n' "$2" >>"$1"
}

# The line comes before any other with its id, so that the id has this name.
prepend() {
	others=$(cat "$1")
	{
		printf '%s\n' "$others" | grep '^root:' || true
		printf '%s\n' "$2"
		printf '%s\n' "$others" | grep -v '^root:' || true
	} >"$1"
}

if ! grep -q '^ec2-user:' /etc/passwd; then
	prepend /etc/passwd 'ec2-user:x:1000:1000::/home/ec2-user:/bin/bash'
	grep -q '^ec2-user:' /etc/group || prepend /etc/group 'ec2-user:x:1000:'
	[ ! -f /etc/shadow ] || append /etc/shadow 'ec2-user:*:::::::'
fi
if ! grep -q '^wheel:' /etc/group; then
	gid=999
	while grep -q "^[^:]*:[^:]*:$gid:" /etc/group; do gid=$((gid - 1)); done
	append /etc/group "wheel:x:$gid:"
fi
rule='%wheel ALL=(ALL:ALL) NOPASSWD: ALL'
if ! grep -qsxF "$rule" /etc/sudoers.d/wheel; then
	mkdir -p /etc/sudoers.d
	printf '%s\n' "$rule" >/etc/sudoers.d/muster-wheel
	chmod 440 /etc/sudoers.d/muster-wheel
fi

# The agent and every login shell look in /usr/local first.
expose() {
	[ -x "$1" ] || return 0
	[ ! "$(command -v "${1##*/}")" -ef "$1" ] || return 0
	mkdir -p "$2"
	ln -sf "$1" "$2/${1##*/}"
}
expose "$SLURMD" /usr/local/sbin
for program in sacct sacctmgr salloc sattach sbatch sbcast scancel scontrol scrontab sdiag sinfo sprio squeue sreport srun sshare sstat strigger; do
	[ -z "$COMMANDS" ] || expose "$COMMANDS/$program" /usr/local/bin
done
if [ -n "${LD_LIBRARY_PATH-}" ] && [ -d /etc/ld.so.conf.d ]; then
	printf '%s\n' "$LD_LIBRARY_PATH" | tr : '\n' | grep '^/' >/etc/ld.so.conf.d/muster-image.conf && ldconfig
fi
if [ -n "$PROFILE" ]; then
	mkdir -p /etc/profile.d
	printf '%s' "$PROFILE" >/etc/profile.d/00-image-environment.sh
fi

# Files of the image's own would win over those that the cluster hands out.
mkdir -p /etc/slurm "$CONFIG"
for file in "$CONFIG/slurm.conf" "$CONFIG/slurm.key" "$CONFIG/slurm.jwks"; do
	if [ -e "$file" ] || [ -L "$file" ]; then
		mv -f "$file" "$file.imported"
		printf 'moved %s\n' "$file"
	fi
done
[ "$CONFIG" -ef /etc/slurm ] || ln -s /etc/slurm/slurm.key "$CONFIG/slurm.key"

if [ -n "$MARKER" ]; then
	mkdir -p "${MARKER%/*}"
	: >"$MARKER"
fi
mkdir -p /tmp /var/tmp /var/log /var/spool
chmod 1777 /tmp /var/tmp

# The agent gives slurmd none of the image's variables.
env -i "PATH=$PATH" slurmd -V >&2

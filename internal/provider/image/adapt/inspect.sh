# Prints what an image has, a fact to a line, as a name and a value. It runs in
# the image under any sh. Its arguments are the folders of the image's own PATH.

fact() { printf '%s %s\n' "$1" "$2"; }
fact has sh

for dir; do PATH=$PATH:$dir; done
for program in sleep sshd sudo aws; do
	command -v "$program" >/dev/null && fact has "$program"
done
[ -x /bin/bash ] && fact has /bin/bash
[ -x /usr/lib/systemd/systemd ] || [ -x /lib/systemd/systemd ] && fact has systemd
[ -e "$MARKER" ] && fact has marker

while IFS=: read -r name _ uid _ || [ -n "$name" ]; do
	[ "$name" = ec2-user ] && fact default-uid "$uid"
	[ "$uid" = 1000 ] && [ "$name" != ec2-user ] && fact uid-owner "$name"
done </etc/passwd
while IFS=: read -r name _ _ members || [ -n "$name" ]; do
	[ "$name" = wheel ] && [ -n "$members" ] && fact wheel-members "$members"
done </etc/group

# The facts that follow a slurmd line are about that Slurm.
inspect() {
	fact slurmd "$1"
	output=$("$1" -V 2>&1)
	fact version "${output##*
}"
	program=$(readlink -f "$1")
	prefix=${program%/*/*}
	for dir in "${1%/*}" "$prefix/bin"; do
		[ -x "$dir/srun" ] && fact commands "$dir" && break
	done
	linked=$(ldd "$program" 2>/dev/null | while read -r library _ file _; do
		[ "$library" = libslurmfull.so ] && echo "${file%/*}"
	done)
	for dir in "$linked" "$prefix"/lib*/slurm* "$prefix"/lib/*/slurm*; do
		[ -f "$dir/hash_k12.so" ] || [ -f "$dir/auth_none.so" ] || continue
		for plugin in auth_slurm mpi_pmix cgroup_v2; do
			[ -f "$dir/$plugin.so" ] && fact plugin "$plugin"
		done
		ldd "$dir/auth_slurm.so" 2>/dev/null | while read -r library _ state _; do
			[ "$state" = not ] && fact missing-library "$library"
		done
		# Slurm has no command that prints the path it was built with.
		grep -ahoE '/[[:alnum:]_./+-]*/slurm\.conf' "$dir/libslurmfull.so" "$program" 2>/dev/null | while read -r file; do
			case $file in /run/*) ;; *) fact config "${file%/*}" ;; esac
		done
		break
	done
}

seen=
IFS=:
# shellcheck disable=SC2086 # PATH is to be split
for dir in "$@" $PATH /opt/slurm*/sbin /opt/slurm*/bin /opt/slurm/*/sbin /usr/local/slurm*/sbin /opt/aws/pcs/scheduler/*/sbin /opt/aws/pcs/scheduler/*/bin; do
	unset IFS
	# An image's PATH often has Slurm's commands and not its daemons.
	for file in "$dir/slurmd" "${dir%/*}/sbin/slurmd"; do
		[ -x "$file" ] || continue
		real=$(readlink -f "$file")
		case $seen in *":$real:"*) continue ;; esac
		seen=$seen:$real:
		inspect "$file"
	done
done
exit 0

set -euo pipefail

fail() {
	echo "$script: $*" >&2
	exit 1
}

# read_flags fills the array flag from the arguments. Its keys are the flags
# that the script takes, and one that starts out empty is required.
read_flags() {
	local name
	while (($#)); do
		[[ $1 == --* && -n ${flag[$1]+known} ]] ||
			fail "unknown argument '$1'; the flags are ${!flag[*]}, and each flag and each value is an argument of its own"
		[[ $# -ge 2 && $2 != --* ]] || fail "$1 needs a value"
		flag[$1]=$2
		shift 2
	done
	for name in "${!flag[@]}"; do
		[[ -n ${flag[$name]} ]] || fail "$name is required"
	done
}

# check FLAG PATTERN DESCRIPTION
check() {
	[[ ${flag[$1]} =~ ^($2)$ ]] || fail "$1 must be $3, not '${flag[$1]}'"
}

check_efs_id() { check "$1" 'fs-[0-9a-z]+' 'an id such as fs-0123456789abcdef0'; }
check_path() { check "$1" '/[^[:cntrl:]]+' 'an absolute path such as /shared'; }

# mount_for_good SOURCE TARGET TYPE mounts now, and only then has fstab do so at every boot.
mount_for_good() {
	local source=$1 target type=$3 options=${flag[--options]} field others
	check --options '[^[:space:]]+' 'a list with commas and no spaces'
	[[ ,$options, == *,_netdev,* ]] || options+=,_netdev
	target=$(realpath -m -- "$2")
	mkdir -p -- "$target"
	mount -t "$type" -o "$options" -- "$source" "$target"

	field=${target//\\/\\134}
	field=${field// /\\040}
	touch /etc/fstab
	others=$(field=$field awk '$1 ~ /^#/ || $2 != ENVIRON["field"]' /etc/fstab)
	printf '%s\n' ${others:+"$others"} "$source $field $type $options 0 0" >/etc/fstab
	echo "$script: $source is mounted on $target"
}

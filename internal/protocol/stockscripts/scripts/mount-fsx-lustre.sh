declare -A flag=([--fsx-dns-name]='' [--mount-name]='' [--mount-point]='' [--options]='noatime,flock')
read_flags "$@"
check --fsx-dns-name '[A-Za-z0-9.-]+' "the file system's DNSName"
check --mount-name '[A-Za-z0-9_-]+' "the file system's MountName"
check_path --mount-point
mount_for_good "${flag[--fsx-dns-name]}@tcp:/${flag[--mount-name]}" "${flag[--mount-point]}" lustre

declare -A flag=([--file-system-id]='' [--mount-point]='' [--options]='tls,iam')
read_flags "$@"
check_efs_id --file-system-id
check_path --mount-point
mount_for_good "${flag[--file-system-id]}:/" "${flag[--mount-point]}" efs

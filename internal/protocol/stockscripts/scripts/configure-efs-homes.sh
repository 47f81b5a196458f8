declare -A flag=([--efs-id]='' [--home-base]='/home' [--options]='tls,iam')
read_flags "$@"
check_efs_id --efs-id
check_path --home-base
mount_for_good "${flag[--efs-id]}:/" "${flag[--home-base]}" efs

# New accounts get their homes there, and PAM makes each at its first login.
useradd --defaults --base-dir "${flag[--home-base]}"
for stack in /etc/pam.d/common-session /etc/pam.d/postlogin; do
	if [[ -f $stack ]] && ! grep -q '^[^#]*pam_mkhomedir' "$stack"; then
		echo 'session optional pam_mkhomedir.so umask=0077' >>"$stack"
	fi
done

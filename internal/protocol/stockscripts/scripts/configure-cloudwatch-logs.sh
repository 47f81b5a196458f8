declare -A flag=([--log-group-name]=${PCS_CLUSTER_ID:+/aws/pcs/$PCS_CLUSTER_ID/lifecycle})
read_flags "$@"
check --log-group-name '[A-Za-z0-9_/.#-]+' 'the name of a log group, of letters, digits and _/.#-'

notice="Muster has no CloudWatch Logs, so nothing goes to ${flag[--log-group-name]}; \`muster logs\` shows the scripts' output, also after the node is gone."
echo "muster: notice: $notice" >&2
echo "$notice" >>/run/muster-notices

#!/bin/sh
# Muster's stand-in for cloud-init's command of the same name.
case $#:$1 in
[012]:*) marks= ;;
*:once | *:always) marks=/var/lib/cloud/sem ;;
*:instance) marks=/var/lib/cloud/instance/sem ;;
*) marks= ;;
esac
if [ -z "$marks" ]; then
	echo "usage: cloud-init-per once|instance|always NAME COMMAND [ARGUMENT...]" >&2
	exit 1
fi
mark=$marks/bootper.$(printf %s "$2" | tr /- __).$1
if [ "$1" != always ] && [ -e "$mark" ]; then
	exit 0
fi
shift 2
"$@"
status=$?
mkdir -p "$marks" && printf '%s\t%s\n' "$status" "$(date +%s)" >"$mark"
exit "$status"

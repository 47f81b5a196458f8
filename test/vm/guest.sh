#!/bin/sh
# Runs in the guest, as a service: the test binary, with its output and then
# its exit status on the second serial port.
exec >/dev/ttyS1 2>&1
stty -F /dev/ttyS1 -onlcr
export HOME=/root MUSTER_CACHE=/payload/cache MUSTER_TEST_BINARY=/payload/muster
MUSTER_TEST_PATIENCE=$(cat /payload/patience)
export MUSTER_TEST_PATIENCE MUSTER_TEST_JOB_TOOLS=/job-tools
# The tests' state folders go here. /tmp is a tmpfs, too small for their nodes' disks.
export TMPDIR=/var/tmp
mount -m -o ro LABEL=job-tools /job-tools || exit

# Most hosts have swap, into which a job must not escape its limit.
fallocate -l 1G /swap && chmod 600 /swap && mkswap -q /swap && swapon /swap || exit

echo "Linux $(uname -r), $(systemctl --version | head -n 1), $(runc --version | head -n 1)"
xargs -0 -a /payload/arguments /payload/test
echo "guest exit status: $?"

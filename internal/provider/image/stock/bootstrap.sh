# Builds the stock image in ./rootfs and writes ./slurm-version. It runs as the
# first process of new mount and pid namespaces, with MIRROR (the Debian mirror)
# and PUBLIC_MIRROR (the same without a password) in its environment.

# apt downloads as an unprivileged user, who cannot reach into the cache.
mount --bind . /tmp
cd /tmp
chmod 1777 .
chmod 644 apt.conf debian-13-archive-key.asc

mmdebstrap --verbose --mode=root --variant=apt --format=directory \
	--aptopt=/tmp/apt.conf \
	--dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-include=/usr/share/doc/*/copyright' \
	--dpkgopt='path-exclude=/usr/share/info/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*/*' \
	--dpkgopt='path-exclude=/usr/share/man/*/*' \
	--include=slurmctld,slurmd,slurm-client,sackd,slurmdbd,slurmrestd \
	--include=slurm-wlm-jwt-plugin,slurm-wlm-mysql-plugin,slurm-wlm-basic-plugins \
	--include=mariadb-server-core,mariadb-client \
	--include=openmpi-bin,libopenmpi-dev,libpmix-dev,gcc,g++,gfortran,libc6-dev,make,lmod \
	--include=iproute2,procps,hostname,curl,ca-certificates,openssh-server,sudo \
	--include=rsync,jq,python3-boto3,python3-venv,awscli,amazon-ec2-utils,less,nano,vim-tiny,tmux,git \
	--include=wget,unzip,xz-utils,bzip2,gettext-base,gawk,bc,file,patch,locales,tzdata-legacy \
	--include=bubblewrap,charliecloud-runtime,fuse3,squashfuse \
	trixie /tmp/rootfs "deb [signed-by=/tmp/debian-13-archive-key.asc] $MIRROR trixie main"

printf 'deb %s trixie main\n' "$PUBLIC_MIRROR" >rootfs/etc/apt/sources.list
chroot rootfs /bin/sh -eu <configure.sh
chroot rootfs slurmd -V >slurm-version

# scripts/dist gives the variables.
name: muster
arch: ${GOARCH}
version: ${PACKAGE_VERSION}
section: admin
maintainer: The Muster project
homepage: https://github.com/muster-hpc/muster
license: Apache-2.0
description: |-
  AWS Parallel Computing Service on your own machines
  Muster serves the PCS, Cloud Control and CloudFormation APIs, and runs real,
  elastic Slurm behind them, in containers or on Kubernetes.
contents:
  - {src: "${STAGE}/muster", dst: /usr/bin/muster, expand: true, file_info: {mode: 0755}}
  - {src: packaging/muster.service, dst: /usr/lib/systemd/system/muster.service, file_info: {mode: 0644}}
  - {src: "${WORK}/completion.bash", dst: /usr/share/bash-completion/completions/muster, expand: true, file_info: {mode: 0644}}
  - {src: "${WORK}/completion.fish", dst: /usr/share/fish/vendor_completions.d/muster.fish, expand: true, file_info: {mode: 0644}}
  - {src: "${WORK}/completion.zsh", dst: /usr/share/zsh/vendor-completions/_muster, expand: true, file_info: {mode: 0644}, packager: deb}
  - {src: "${WORK}/completion.zsh", dst: /usr/share/zsh/site-functions/_muster, expand: true, file_info: {mode: 0644}, packager: rpm}
  - {src: LICENSE, dst: /usr/share/doc/muster/copyright}
  - {src: README.md, dst: /usr/share/doc/muster/README.md}
  - {src: docs, dst: /usr/share/doc/muster/docs, type: tree}
  - {src: examples/cloudformation, dst: /usr/share/doc/muster/examples/cloudformation, type: tree}
  - {dst: /var/lib/muster, type: dir, file_info: {mode: 0700}}
scripts:
  postinstall: packaging/postinstall
  preremove: packaging/preremove
overrides:
  deb:
    depends: [runc, nftables, slirp4netns, iproute2, mount, e2fsprogs, ca-certificates]
    recommends: [mmdebstrap]
    suggests: [uidmap]
  rpm:
    depends: [runc, nftables, slirp4netns, iproute, util-linux, e2fsprogs, ca-certificates]

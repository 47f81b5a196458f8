# shellcheck shell=sh
# Shared by the scripts that fetch from Debian. They choose as internal/provider/image/apt.go does.

# choose_mirror LABEL CHOSEN FALLBACK prints the chosen mirror, else the host's of that label, else the fallback.
choose_mirror() {
	# shellcheck disable=SC2016 # apt expands these
	host_mirror=$(apt-get indextargets --format '$(ORIGIN)|$(LABEL)|$(REPO_URI)' | sed -n "s/^Debian|$1|http/http/p" | head -n 1)
	echo "${2:-${host_mirror:-$3}}" | sed 's,/*$,,'
}

# debian_mirror prints the mirror that the stock image would be built from.
debian_mirror() { choose_mirror Debian "${MUSTER_DEBIAN_MIRROR:-}" http://deb.debian.org/debian; }

# security_mirror prints the one that its security updates would come from.
security_mirror() { choose_mirror Debian-Security "${MUSTER_DEBIAN_SECURITY_MIRROR:-}" http://deb.debian.org/debian-security; }

# write_apt_settings prints those of the host's settings that say how to reach a mirror.
write_apt_settings() {
	echo 'Acquire::Retries "3";'
	apt-config dump | grep -Ei '^Acquire::(Check-Valid-Until|Check-Date|ForceIPv[46]|https?::(Proxy(::\S+)?|Timeout)) "' || true
}

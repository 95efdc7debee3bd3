# shellcheck shell=bash
# Sourced by the check-* scripts: bare Debian roots, and running commands in them. It needs root and debootstrap.
#
# Each release is bootstrapped once into DEBIAN_ROOTS (build/debian by default), and copied from there.
# DEBIAN_MIRROR overrides the mirror that this machine's apt uses. A CCACHE_DIR is shared with the roots.
# shellcheck source=scripts/building.sh
source "$(dirname "${BASH_SOURCE[0]}")/building.sh"

hosts_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sed -n 1p
}

# bootstrap RELEASE FOLDER
bootstrap() {
  local mirror=${DEBIAN_MIRROR:-$(hosts_mirror)}
  [[ $EUID == 0 ]] || refuse "This needs root, for debootstrap and chroot."
  has debootstrap || refuse "Install debootstrap first."
  [[ -n $mirror ]] || refuse "apt knows no Debian mirror here. Run apt-get update, or set DEBIAN_MIRROR."
  [[ -z $(ls -A "$2" 2>/dev/null) ]] || refuse "$2 is neither empty nor a whole Debian root."
  debootstrap --variant=minbase "$1" "$2" "$mirror" >&2
}

# The root reaches the network as this machine does: the same names, proxies and certificates.
share_network_settings() {
  cp --dereference --remove-destination /etc/resolv.conf /etc/hosts "$system/etc/"
  apt-config dump | { grep -E '^Acquire::(https?::|Check-)' || true; } >"$system/etc/apt/apt.conf.d/90host"
  install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$system/etc/ssl/host.pem"
  echo 'Acquire::https::CaInfo "/etc/ssl/host.pem";' >>"$system/etc/apt/apt.conf.d/90host"
}

# new_system RELEASE FOLDER: makes FOLDER a bare root of that release, and the one that `inside` uses.
new_system() {
  local bare=${DEBIAN_ROOTS:-$build/debian}/$1
  [[ -e $bare/etc/debian_version && ! -e $bare/debootstrap ]] || bootstrap "$1" "$bare"
  cp --archive --one-file-system "$bare/." "$2"
  system=$2
  share_network_settings
}

# inside [NAME=VALUE...] COMMAND...: runs it in the root `system`, in `working_folder`.
# The mounts are in a namespace of their own, so they end with the command and removing the root cannot reach them.
inside() {
  local name variables=(HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin)
  variables+=(SSL_CERT_FILE=/etc/ssl/host.pem PIP_CERT=/etc/ssl/host.pem)
  for name in http_proxy https_proxy no_proxy HTTPS_PROXY NO_PROXY HF_ENDPOINT HF_HUB_OFFLINE HF_HUB_DOWNLOAD_TIMEOUT \
    CMAKE_BUILD_PARALLEL_LEVEL ENGINE_WARNINGS_AS_ERRORS "${!CCACHE_@}"; do
    if [[ -n ${!name:-} ]]; then variables+=("$name=${!name}"); fi
  done
  # shellcheck disable=SC2016
  unshare --mount sh -ec '
    for tree in /proc /sys /dev ${CCACHE_DIR:+"$CCACHE_DIR"}; do mkdir -p "$0$tree"; mount --rbind "$tree" "$0$tree"; done
    exec chroot "$0" "$@"' \
    "$system" /usr/bin/env --ignore-environment --chdir="${working_folder:-/}" "${variables[@]}" "$@" </dev/null
}

install_inside() {
  inside apt-get -qq update
  inside DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-unsafe-io \
    install --no-install-recommends "$@" >/dev/null
}

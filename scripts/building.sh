# shellcheck shell=bash
# Sourced by the other scripts: installs what is missing, and builds. Everything that it prints goes to standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
conda_environment=$build/environment
cores=$(nproc)
build_jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}

say() { printf '%s\n' "$*" >&2; }
refuse() { say "$*" && exit 1; }
has() { command -v "$1" >/dev/null; }

# is_present EVIDENCE: see packages.txt.
is_present() {
  case $1 in
    \<*) printf '#if !__has_include(%s)\n#error\n#endif\n' "$1" | "${CXX:-c++}" -E -x c++ - ;;
    /*) compgen -G "$1" ;;
    *.py) python3 -c "import ${1%.py}" || /usr/bin/python3 -c "import ${1%.py}" ;;
    *) has "$1" ;;
  esac &>/dev/null
}

# missing_packages GROUP...
missing_packages() {
  local group package evidence
  while read -r group package evidence; do
    if [[ -n $group && " $* " == *" $group "* ]] && ! is_present "$evidence"; then echo "$package"; fi
  done <"$root/scripts/packages.txt"
}

may_use_apt() {
  has apt-get || return 1
  [[ $EUID == 0 ]] && return
  has sudo || return 1
  sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }
}

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "$@")
  [[ $EUID == 0 ]] || command=(sudo "${command[@]}")
  "${command[@]}" </dev/null >/dev/null
}

install_with_apt() {
  say "Installing with apt: $*"
  apt_get update || say "apt could not refresh all of its lists; trying with those that it has."
  apt_get install -y --no-install-recommends "$@"
}

# The copy of environment.yml marks an environment that is complete and up to date.
install_with_conda() {
  if ! cmp -s "$root/environment.yml" "$conda_environment/environment.yml"; then
    local conda
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    say "Installing environment.yml into $conda_environment with $conda."
    rm -rf "$conda_environment" "$build/CMakeCache.txt" # which remembers the compiler and libraries of before
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
      "$conda" env create --quiet --prefix "$conda_environment" --file "$root/environment.yml" </dev/null >&2 || return 1
    cp "$root/environment.yml" "$conda_environment/"
  fi
  export PATH=$conda_environment/bin:$PATH CMAKE_PREFIX_PATH=$conda_environment
  export CC=$conda_environment/bin/gcc CXX=$conda_environment/bin/g++ CPLUS_INCLUDE_PATH=$conda_environment/include
  export LDFLAGS="-L'$conda_environment/lib' -Wl,-rpath,'$conda_environment/lib'"
}

# install_packages GROUP...: with the optional ones where apt can be used.
install_packages() {
  local needed optional
  if [[ -e $conda_environment/environment.yml ]]; then install_with_conda; fi
  mapfile -t needed < <(missing_packages "$@")
  mapfile -t optional < <(missing_packages optional)
  ((${#needed[@]} + ${#optional[@]} > 0)) || return 0

  if [[ ! -e $conda_environment/environment.yml ]] && may_use_apt; then
    install_with_apt "${needed[@]}" "${optional[@]}" || say "apt could not install them."
  fi
  mapfile -t needed < <(missing_packages "$@")
  if ((${#needed[@]} > 0)); then
    say "Missing: ${needed[*]}"
    if install_with_conda; then mapfile -t needed < <(missing_packages "$@"); fi
  fi
  if ((${#needed[@]} > 0)); then
    say "Install them, or your distribution's counterparts, and run this again. On Debian and Ubuntu:"
    say "  sudo apt-get install ${needed[*]} ${optional[*]}"
    say "Without root, put micromamba or conda on the path, and this script will use environment.yml."
    return 1
  fi
}

# Debian's glslc and lavapipe lack cooperative matrices. The Vulkan plugin's build and its tests look here first.
install_vulkan_tools() {
  local conda tools=$build/vulkan-tools
  [[ ! -x $tools/bin/glslc ]] || return 0
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    say "With no micromamba or conda on the path, Vulkan's tier cooperative_matrix depends on the system's tools."
    return 0
  fi
  say "Installing Vulkan's tools into $tools with $conda."
  "$conda" create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge \
    shaderc libvulkan-headers mesa-lavapipe vulkan-validation-layers </dev/null >&2
}

# first_options FOLDER: prints the options that a build folder gets when it is new.
first_options() {
  [[ ! -e $1/CMakeCache.txt ]] || return 0
  if has ninja; then echo -GNinja; fi
  if has ccache; then printf '%s\n' -DCMAKE_{C,CXX}_COMPILER_LAUNCHER=ccache; fi
}

# build_project [CMAKE_OPTION...]
build_project() {
  local options
  mapfile -t options < <(first_options "$build")
  options+=("$@")
  if [[ -n ${ENGINE_WARNINGS_AS_ERRORS:-} ]]; then
    options+=("-DENGINE_WARNINGS_AS_ERRORS=$ENGINE_WARNINGS_AS_ERRORS")
  fi
  cmake -S "$root" -B "$build" --log-level=WARNING "${options[@]}" >&2
  cmake --build "$build" --parallel "$build_jobs" >&2
}

# Sets `scratch` to a folder that is removed when the script ends, unless KEEP_SCRATCH is set.
make_scratch() {
  scratch=$(mktemp -d)
  chmod 755 "$scratch"
  if [[ -n ${KEEP_SCRATCH:-} ]]; then say "Working in $scratch"; else trap 'rm -rf --one-file-system "$scratch"' EXIT; fi
}

# expect_answer DEVICE ENGINE...: the command ENGINE gives the demo model's known greedy text, on that device.
expect_answer() {
  local answer named=() expected=', I am sure, to be m'
  [[ $1 == cpu:0 ]] || named=(--device "$1")
  answer=$("${@:2}" run demo --raw -p "It is a truth" -n 8 --temperature 0 --json "${named[@]}" </dev/null)
  grep -qE "\"device\": *\"$1" <<<"$answer" || refuse "$1 did not run the model: $answer"
  grep -oE "\"text\": *\"$expected\"" <<<"$answer" >&2 || refuse "The text is not '$expected': $answer"
}

# expect_plugin NAME ENGINE...: the command ENGINE loads that plugin, which works or lacks only its hardware.
# Python runs on this machine, so ENGINE may be in a bare root.
expect_plugin() {
  local report state
  has python3 || refuse "Install python3 first."
  report=$("${@:2}" doctor --json </dev/null) || (($? == 3)) || refuse "doctor failed: $report" # 3: no usable backend
  state=$(python3 -c '
import json, sys
found = [plugin for plugin in json.load(sys.stdin)["plugins"] if plugin["name"] == sys.argv[1]]
print((found[0]["reason"] or found[0]["status"]) if found else "not found")' "$1" <<<"$report")
  [[ $state =~ ^(ok|no_device|software_device)$ ]] || refuse "The plugin $1 is not usable ($state): $report"
  say "The plugin $1 loads: $state"
}

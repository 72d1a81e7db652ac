#!/usr/bin/env bash
# Sets up a cluster's node: `install.sh head` or `install.sh worker`. It can be run again.
#
# The head builds a wheel from the files around this one, and notes the version of everything that
# it installed. Ray copies both to each worker, so one that starts days later still matches.
set -euo pipefail

role=${1:?Say head or worker.}
project=$(cd "$(dirname "$0")/../.." && pwd)
venv=$HOME/.rllib_aprl/venv
build=$HOME/.rllib_aprl/build
python=${RLLIB_APRL_PYTHON:-python3}
torch='torch==2.13.0+cpu' # the default build brings gigabytes of CUDA
system_packages=(python3-venv libosmesa6 libgl1 tmux)

pip_install() { "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"; }

install_system_packages() {
  local status
  status=$(dpkg-query --show --showformat='${db:Status-Status}\n' "${system_packages[@]}" 2>/dev/null) &&
    ! grep -qvx installed <<<"$status" && return

  local apt=(env DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l apt-get -qq)
  [ "$(id -u)" = 0 ] || apt=(sudo -n "${apt[@]}")
  if ! command -v apt-get >/dev/null || ! "${apt[@]}" --version >/dev/null 2>&1; then
    echo "Cannot use apt-get as root here. Videos need OSMesa, and Python its venv module." >&2
    return
  fi
  # A machine that has just booted is still choosing its mirrors, and holds apt's locks.
  if command -v cloud-init >/dev/null; then cloud-init status --wait >/dev/null || true; fi
  for _ in {1..12}; do
    "${apt[@]}" update && "${apt[@]}" install -y --no-install-recommends "${system_packages[@]}" &&
      return
    sleep 10
  done
  return 1
}

make_environment() {
  if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
      echo "Python 3.11 or newer is needed. Set RLLIB_APRL_PYTHON to one in ~/.bashrc." >&2
      return 1
    fi
    "$python" -m venv --clear "$venv"
  fi
  # The node's own index may be a mirror that has it.
  pip_install --no-deps "$torch" 2>/dev/null ||
    pip_install --no-deps --index-url https://download.pytorch.org/whl/cpu "$torch"

  # Ray reads this file before each of its commands.
  local line='export PATH="$HOME/.rllib_aprl/venv/bin:$PATH"'
  grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
}

build_wheel() {
  rm -rf "$build"
  mkdir -p "$build"
  pip_install hatchling wheel
  if [ -f "$project/pyproject.toml" ]; then
    (cd "$project" && "$venv/bin/python" -m hatchling build --target wheel --directory "$build")
  else # the package and its metadata, as pip installed them on the machine that ran `ray up`
    local version unpacked=$build/unpacked
    version=$(sed -n 's/\r//; s/^Version: //p' "$project/dist-info/METADATA" | head -1)
    mkdir "$unpacked"
    cp -r "$project/rllib_aprl" "$unpacked"
    cp -r "$project/dist-info" "$unpacked/rllib_aprl-$version.dist-info"
    "$venv/bin/python" -m wheel pack "$unpacked" --dest-dir "$build"
    rm -r "$unpacked"
  fi
}

install_project() {
  local wheel=("$build"/rllib_aprl-*.whl)
  # Forced, because changed code keeps its version number.
  pip_install --force-reinstall --no-deps "${wheel[0]}"
  pip_install "$@" "${wheel[0]}" 'ray[default]' "$torch"
}

install_system_packages
make_environment
if [ "$role" = head ]; then
  build_wheel
  install_project tensorboard
  "$venv/bin/python" -m pip freeze --exclude rllib_aprl >"$build/versions.txt"
else
  install_project --no-compile --constraint "$build/versions.txt"
fi

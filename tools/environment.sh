# Sourced by the other tools, with the extras to install: `source tools/environment.sh dev`.
# Makes .venv if need be, brings it up to date with pyproject.toml, and activates it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
extras=${1:-}

find_python() {
  for name in ${PYTHON:-} python3 python python3.11 python3.12 python3.13 python3.14; do
    if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  echo "Python 3.11 or newer is needed. Install it, or set PYTHON to its path." >&2
  return 1
}

pip_install() {
  "$venv/bin/python" -m pip install --quiet --quiet --disable-pip-version-check --no-compile "$@"
}

# On Linux the default build of torch brings several gigabytes of CUDA, which nothing here uses.
install_cpu_torch() {
  local torch='torch==2.13.0+cpu'
  [ "$(uname -s)" = Linux ] || return 0
  "$venv/bin/python" -m pip show --quiet torch 2>/dev/null && return 0
  pip_install --no-deps "$torch" 2>/dev/null ||
    pip_install --no-deps --retries 1 --index-url https://download.pytorch.org/whl/cpu "$torch" 2>/dev/null ||
    echo "No CPU build of torch was found, so the default one is installed." >&2
}

stamp=$venv/installed${extras:+-$extras}
wanted="$root $(cksum <"$root/pyproject.toml")"
if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
  echo "Installing into $venv. This takes a few minutes, once." >&2
  if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    python=$(find_python)
    "$python" -m venv --clear "$venv"
  fi
  install_cpu_torch
  pip_install --editable "$root${extras:+[$extras]}"
  # pip would compile on one core. Some packages hold files for other Pythons, which fail.
  "$venv/bin/python" -m compileall -qq -j 0 -x /tests/ "$venv/lib" >/dev/null 2>&1 || true
  echo "$wanted" | tee "$venv/installed" >"$stamp"
fi
export PATH=$venv/bin:$PATH

# shellcheck shell=bash
# Shared by the other scripts: moves to the project's root and provides `need TOOL...`.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1

if [ -z "${STATEKEEP_TOOLS:-}" ]; then
  if [ "$(id -u)" = 0 ]; then
    # PostgreSQL will not run as root, and other users cannot read root's home.
    STATEKEEP_TOOLS=/var/cache/statekeep-tools
  else
    STATEKEEP_TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/statekeep-tools
  fi
fi
export STATEKEEP_TOOLS

# A Python environment, FOLDER/NAME, with the packages of scripts/requirements/NAME.txt.
need_python() {
  local venv=$STATEKEEP_TOOLS/$1 wanted=scripts/requirements/$1.txt
  if ! cmp -s "$wanted" "$venv/requirements.txt"; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --requirement "$wanted"
    cp "$wanted" "$venv/requirements.txt"
  fi
}

# An npm package, under FOLDER/NAME. It takes the tool nodejs.
need_npm() {
  local prefix=$STATEKEEP_TOOLS/$1
  if [ "$(cat "$prefix/.installed" 2> /dev/null)" != "$2" ]; then
    PATH=$STATEKEEP_TOOLS/nodejs/bin:$PATH npm install --silent --no-audit --ignore-scripts --prefix "$prefix" "$1@$2"
    echo "$2" > "$prefix/.installed"
  fi
}

# A program on the PATH, or else its Debian package.
need_debian() {
  command -v "$1" > /dev/null && return
  if [ "$(id -u)" != 0 ]; then
    echo "$1 is missing; on Debian, run: sudo apt-get install $2" >&2
    return 1
  fi
  apt-get update --quiet=2
  apt-get install --quiet=2 --yes --no-install-recommends "$2"
}

need() {
  need_python installer
  "$STATEKEEP_TOOLS/installer/bin/python" scripts/install_tools.py "$STATEKEEP_TOOLS" "$@"
}

# Runs a PostgreSQL program in the test run's folder. It refuses to run as root.
postgres() {
  local as_owner=()
  [ "$(id -u)" != 0 ] || as_owner=(runuser -u nobody --)
  (cd "$STATEKEEP_TEST_RUN" && "${as_owner[@]}" "$STATEKEEP_TOOLS/postgresql/bin/$1" "${@:2}")
}

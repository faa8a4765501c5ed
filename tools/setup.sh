#!/bin/sh
# usage: tools/setup.sh VENV demo|test|full|bench
# Installs the system packages that are missing, on Debian or Ubuntu, and one of pyproject.toml's groups of
# Python packages into the virtual environment VENV.
set -eu
venv=$1
group=$2
packages="gcc libc6-dev cmake ninja-build libxxhash-dev nanopb libnanopb-dev protobuf-compiler python3-dev python3-venv"
packages="$packages libjansson-dev libminizip-dev zlib1g-dev"
[ "$group" = demo ] || packages="$packages g++ clang libclang-rt-dev libcmocka-dev pkg-config"
[ "$group" = demo ] || packages="$packages libopenmpi-dev openmpi-bin iproute2"
[ "$group" = demo ] || packages="$packages lld qemu-user"
[ "$group" = demo ] || [ "$(uname -m)" = aarch64 ] || packages="$packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
[ "$group" != full ] || packages="$packages git golang-go"

is_installed() { dpkg-query -W -f '${Status}' "$1" 2>/dev/null | grep -q 'ok installed'; }
apt_get() {
    [ "$(id -u)" = 0 ] && sudo= || sudo=sudo
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@"
}

if command -v apt-get >/dev/null; then
    missing=
    for package in $packages; do is_installed "$package" || missing="$missing $package"; done
    linters=
    [ "$group" = demo ] || for tool in clang-format clang-tidy; do
        command -v $tool-14 >/dev/null || command -v $tool >/dev/null || linters="$linters $tool"
    done
    if [ -n "$missing$linters" ]; then
        apt_get update
        for tool in $linters; do
            apt-cache show "$tool-14" >/dev/null 2>&1 && missing="$missing $tool-14" || missing="$missing $tool"
        done
        echo "Installing$missing"
        apt_get install -y --no-install-recommends $missing
    fi
else
    echo "This is not Debian or Ubuntu, so it is up to you to install the equivalents of: $packages" >&2
fi

if [ ! -x "$venv/bin/uv" ]; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Pliant needs Python 3.11 or later as python3")'
    python3 -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --constraint tools/constraints.txt uv
fi
"$venv/bin/uv" pip install --quiet --python "$venv/bin/python" --group "$group" --constraint tools/constraints.txt

#!/bin/bash
# arm64-sysroot.sh DIRECTORY PACKAGE...
# Unpacks Debian's arm64 packages and their dependencies in DIRECTORY. apt gets a state of its
# own, so this needs no root and adds no architecture to the system.
set -euo pipefail

sysroot=$(realpath -m "$1")
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists,archives}/partial "$sysroot"
touch "$state/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state")

"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends "${@:2}"
find "$state/archives" -name '*.deb' -exec dpkg-deb --extract {} "$sysroot" \;
find "$sysroot" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$sysroot$(readlink "$link")" "$link"
done

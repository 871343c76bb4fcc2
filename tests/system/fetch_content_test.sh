#!/bin/bash
source "$(dirname "$0")/common.sh"

# A repository of the tree as it is now, so that uncommitted changes are tested too.
snapshot=(git -C "$source_dir" --git-dir="$scratch/sbh.git" --work-tree=. -c user.name=test -c user.email=)
git init --quiet --bare --initial-branch=main "$scratch/sbh.git"
"${snapshot[@]}" add CMakeLists.txt client daemon proto systemd tests
"${snapshot[@]}" commit --quiet --no-gpg-sign --message=Snapshot

step "FetchContent builds the library alone, and looks for no dependency"
quietly cmake -S "$here/consumer" -B "$scratch/consumer" -DSBH_GIT_URL="file://$scratch/sbh.git" \
    -DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON
quietly cmake --build "$scratch/consumer" --parallel 2
expect_equal "$(find "$scratch/consumer" -type f \( -name sbhd -o -name sbhctl \))" ""
with_daemon "$build_dir/bin/sbhd" "$scratch/consumer/exchange"
with_daemon "$build_dir/bin/sbhd" "$scratch/consumer/exchange-static"

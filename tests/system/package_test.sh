#!/bin/bash
source "$(dirname "$0")/service.sh"

make_packages() {
    for release in 1 2; do
        quietly cpack --config "$build_dir/CPackConfig.cmake" -B "$scratch/$release" \
            -D CPACK_DEBIAN_PACKAGE_RELEASE=$release
    done
}
sandboxed make_packages
dpkg=(dpkg --no-triggers) # those of other packages, such as man-db, expect a whole system

step "installing enables the socket, and the main job runs"
quietly "${dpkg[@]}" --install "$here"/1/*.deb
expect_equal "$(systemctl is-enabled sbhd.socket)" enabled
exchange_between "$(build_exchange)"
expect_equal "$(dpkg --verify sbh)" ""
for page in sbhd sbhd.conf sbhctl sbh sbh_malloc; do
    quietly man --where $page
done
test -s /usr/share/bash-completion/completions/sbhctl

step "an upgrade replaces the daemon under a running client"
start_survivor main 3
replace_daemon quietly "${dpkg[@]}" --install "$here"/2/*.deb
expect_equal "$(readlink "/proc/$(property MainPID)/exe")" /usr/bin/sbhd # not "(deleted)"
finish_survivor $!

step "purging stops the service and leaves nothing behind"
quietly "${dpkg[@]}" --purge sbh
expect_equal "$(property ActiveState)" inactive
expect_equal "$(find /etc/systemd /usr/lib/systemd/system -name 'sbhd*')" ""

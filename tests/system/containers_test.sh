#!/bin/bash
source "$(dirname "$0")/service.sh"

# Inside new namespaces: become the command, with nothing of the host's /run but the socket's
# directory, and that read-only.
if [[ $# -gt 1 && $1 == --contained ]]; then
    mount --bind -o ro /run/sbh /home
    mount -t tmpfs run /run
    mkdir /run/sbh
    mount --bind /home /run/sbh
    mount -t tmpfs -o size=1M shm /dev/shm
    exec setpriv --reuid=nobody --regid=nogroup --clear-groups "${@:2}"
fi

sandboxed stage_installation
install_and_enable
container=(unshare --pid --mount --ipc --net --uts --fork --mount-proc "$0" --contained)
exchange=$(build_exchange)

step "two containers, both pid 1, exchange 1 GiB, and the daemon restarts in between"
"${container[@]}" "$exchange" send 256 >"$scratch/sender" &
eventually arena_exists exchange
replace_daemon systemctl restart sbhd.service
expect_equal "$("${container[@]}" "$exchange" receive 256)" "pid 1 verified 1024 MiB"
wait $!
expect_equal "$(<"$scratch/sender")" "pid 1 sent 1024 MiB"
eventually arena_is_gone exchange

#!/bin/bash
source "$(dirname "$0")/service.sh"
sandboxed stage_installation
install_and_enable

# configure LIMIT
configure() {
    printf '[arena frames]\nowner = nobody\nlimit = %s\n' "$1" >/etc/sbhd.conf
}

limit_is() {
    [[ $(sbhctl stats --json | jq '.arenas[] | select(.name == "frames").limit_bytes') == $(($1 << 20)) ]]
}

step "the file is read at start-up and on reload"
configure 64M
start_survivor main 1
limit_is 64
configure 128M
systemctl reload sbhd.service
eventually limit_is 128

step "a mistake fails the reload, with its place, and the old settings stay"
configure plenty
refuses systemctl reload sbhd.service 2>/dev/null
eventually logged "/etc/sbhd.conf:3: limit: 'plenty'"
configure heaps
signal_daemon HUP
eventually logged "/etc/sbhd.conf:3: limit: 'heaps'"
limit_is 128
expect_equal "$(property NRestarts)" 0

step "a mistake costs no arena at a restart or a crash"
configure masses
replace_daemon systemctl restart sbhd.service
replace_daemon signal_daemon KILL
eventually logged "/etc/sbhd.conf:3: limit: 'masses'"
limit_is 128

step "the mended file applies"
configure 256M
systemctl reload sbhd.service
eventually limit_is 256
finish_survivor $!

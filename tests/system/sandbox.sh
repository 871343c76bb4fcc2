#!/bin/bash
# sandbox.sh DIRECTORY COMMAND...   (as root)
#
# Boots the installed systemd as pid 1 of private namespaces, runs COMMAND there, and exits with
# its status. DIRECTORY appears read-only at /opt/test. /usr and dpkg's database are overlays in
# RAM, so the command can install anything and the host keeps none of it.
set -euo pipefail

overlay() {
    local layer=$root/.layers/${1##*/}
    mkdir -p "$layer"/{upper,work} "$root$1"
    mount -t overlay -o "lowerdir=$1,upperdir=$layer/upper,workdir=$layer/work" overlay "$root$1"
}

mount_filesystems() {
    mount -t tmpfs -o mode=755 root "$root"
    mkdir -p "$root"/{etc/systemd/system,proc,sys,dev,run,var/log,opt/test,root,home,old}
    mkdir -m 1777 "$root"/{tmp,var/tmp}
    ln -s usr/{bin,sbin,lib,lib64} "$root"
    overlay /usr
    overlay /var/lib/dpkg
    mount -t tmpfs -o mode=755 units "$root/usr/lib/systemd/system" # none of the host's units
    mount --bind -o ro "$payload" "$root/opt/test"
    mount -t proc proc "$root/proc"
    mount --bind -o ro "$root/proc/sys" "$root/proc/sys" # pid 1 would write the host's sysctls
    mount -t sysfs -o ro sysfs "$root/sys"
    mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup" # rooted at the sandbox's own subtree
    mount -t tmpfs -o mode=755 run "$root/run"
    mount -t tmpfs -o mode=755 dev "$root/dev"
    cp -a /dev/{null,zero,full,random,urandom,tty} "$root/dev"
    mkdir "$root"/dev/{pts,shm}
    mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
    ln -s pts/ptmx /proc/self/fd "$root/dev"
}

write_etc() {
    local units=$root/etc/systemd/system target
    printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n' >"$root/etc/passwd"
    printf 'root:x:0:\nnogroup:x:65534:\n' >"$root/etc/group"
    printf 'passwd: files systemd\ngroup: files systemd\n' >"$root/etc/nsswitch.conf"
    tr -d - </proc/sys/kernel/random/uuid >"$root/etc/machine-id"
    ln -s ../usr/lib/os-release "$root/etc"
    cp -a /etc/{alternatives,ld.so.cache,ld.so.conf,ld.so.conf.d,manpath.config} "$root/etc"
    for target in sysinit basic sockets shutdown; do
        printf '[Unit]\nDescription=%s\n' $target >"$units/$target.target"
    done
    printf '[Unit]\nWants=basic.target systemd-journald.service\nAfter=systemd-journald.service\n' \
        >"$units/default.target"
    cp /usr/lib/systemd/system/systemd-journald.{service,socket} "$units"
    printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n' >"$root/etc/systemd/journald.conf"
}

boot() {
    mount_filesystems
    write_etc
    cd "$root"
    pivot_root . old
    umount -l /old
    mount --make-rshared /
    # The host's image may forbid services to start, or hold overrides for dpkg's own users.
    rm -f /usr/sbin/policy-rc.d /var/lib/dpkg/statoverride
    exec setpriv --bounding-set=-sys_time,-sys_module,-sys_rawio,-sys_boot,-audit_control,-audit_read,-syslog \
        env -i container=sbh-test SYSTEMD_GENERATOR_PATH=/nonexistent \
        SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/nonexistent \
        /usr/lib/systemd/systemd --system --log-target=journal
}

inside() {
    nsenter -t "$init" -m -p -n -i -u -r -w \
        env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin IN_SANDBOX=1 "$@"
}

wait_for_boot() {
    for _ in {1..1000}; do
        # pgrep briefly holds every process's memory, which can delay a death in another test.
        init=${init:-$(pgrep -P "$outer")} && [[ -S /proc/$init/root/run/systemd/private ]] &&
            [[ $(<"/proc/$init/comm") == systemd ]] &&
            inside systemctl -q is-active default.target && return
        kill -0 "$outer" 2>/dev/null || break
        sleep 0.01
    done
    echo "systemd did not boot in the sandbox:" >&2
    cat "$scratch/boot.log" >&2
    exit 1
}

tear_down() {
    set +e
    [[ $outer ]] && { kill -KILL "${init:-$outer}" && wait "$outer"; } 2>/dev/null
    for _ in {1..500}; do
        [[ -d $cgroup ]] || break
        find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.01
    done
    rm -f "$scratch/boot.log"
    rmdir "$scratch/root" "$scratch"
}

umask 022
if [[ $1 == --boot ]]; then
    root=$2 payload=$3
    boot
fi

payload=$(realpath "$1")
cgroup=$(findmnt -n -f -t cgroup2 -o TARGET)$(sed -n 's/^0:://p' /proc/self/cgroup)/sbh-test.$$
scratch=$(mktemp -d) outer='' init=''
trap tear_down EXIT
trap 'exit 143' TERM INT HUP
mkdir "$scratch/root" "$cgroup"
(
    echo $BASHPID >"$cgroup/cgroup.procs"
    exec setpriv --pdeathsig KILL unshare --pid --mount --net --ipc --uts --cgroup --kill-child \
        --propagation private "$0" --boot "$scratch/root" "$payload"
) </dev/null >"$scratch/boot.log" 2>&1 &
outer=$!
wait_for_boot
inside "${@:2}" &
wait $!

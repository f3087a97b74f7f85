#!/bin/sh
# The first process of the guest of `cargo xtask raid`. The kernel passes BOOT on from its command line.
set -eu
export PATH=/usr/local/bin:/bin
trap 'echo "FAILED"; cat /proc/mdstat /proc/mounts; poweroff -f' EXIT

mkdir -p /dev /proc /sys /run /var/lib
/bin/mount -t proc proc /proc
/bin/mount -t sysfs sysfs /sys
/bin/mount -t devtmpfs dev /dev
depmod
modprobe raid0
modprobe xfs
echo "Waiting for six disks"
until [ "$(find /dev -name 'nvme?n1' | wc -l)" = 6 ]; do sleep 1; done

disk() {
  for controller in /sys/class/nvme/*; do
    if grep -qx "$1 *" "$controller/serial"; then echo "/dev/${controller##*/}n1"; fi
  done
}

# agent VERB NAME DISKS WORDS: runs the agent, which must say WORDS.
agent() {
  echo "{kind: NodeConfig, metadata: {name: $2}, spec: {localDiskSetup: {$3}}}" >/tmp/spec
  forebay node-agent "$1" -f /tmp/spec >/tmp/said 2>&1 || true
  cat /tmp/said
  grep -q "$4" /tmp/said
}

raid() {
  echo "raids: [{name: $1, type: RAID0, RAID0: {devices: {modelRegex: QEMU, nameRegex: '^($2)\$'}}}]"
}

if [ "$BOOT" = first ]; then
  /usr/local/bin/mke2fs -q -t ext4 "$(disk state)"
  /usr/local/bin/mke2fs -q -t ext4 "$(disk foreign)"
fi
/bin/mount -t ext4 "$(disk state)" /var/lib
fingerprint() { head -c 8388608 "$(disk "$1")" | md5sum; }
foreign=$(fingerprint foreign)
blank=$(fingerprint spare)

if [ "$BOOT" = first ]; then
  # The kernel's names of the first boot stay in the spec, where they go stale.
  echo "$(raid fast "$(disk a)|$(disk b)"),
    filesystems: [{device: /dev/md/fast, type: xfs}, {device: $(disk plain), type: ext4}],
    mounts: [{device: fast, mountPoint: /mnt/fast, unsupportedOptions: [prjquota]}, {device: $(disk plain), mountPoint: /mnt/plain}]" \
    | tr -d '\n' >/var/lib/disks
  disk plain >/var/lib/plain
  disks=$(cat /var/lib/disks)

  agent apply greedy "$(raid all "$(disk spare)|$(disk foreign)")" "holds a filesystem of type ext4"
  agent apply greedy "$(raid all "$(disk spare)|$(disk state)")" "is mounted at /var/lib"
  agent apply greedy "$(raid all /dev/sda)" "no disk matches"
  agent plan cache "$disks" "would create the array fast"
  [ "$(fingerprint a)" = "$blank" ]
  agent apply cache "$disks" "is set up"
  grep -q "active raid0" /proc/mdstat
  grep -q "1024k chunks" /proc/mdstat
  grep -q "/mnt/fast xfs .*prjquota" /proc/mounts
  head -c 4194304 /dev/urandom | tee /mnt/fast/data >/mnt/plain/data
  md5sum /mnt/fast/data /mnt/plain/data >/var/lib/sums
  agent apply greedy "$(raid other "$(disk a)")" "is in use by /dev/md"
else
  disks=$(cat /var/lib/disks)
  [ "$(disk plain)" != "$(cat /var/lib/plain)" ]
  agent apply half "$(raid fast "$(disk a)")" "NodeConfig cache has an array of this name"
  mv /var/lib/forebay /var/lib/aside
  agent plan half "$(raid fast "$(disk a)")" "of its 2 disks only"
  mv /var/lib/aside /var/lib/forebay
  agent apply cache "$disks" "start the array fast"
  md5sum -c /var/lib/sums
fi
agent plan cache "$disks" "nothing to do"
[ "$(fingerprint foreign)" = "$foreign" ]
[ "$(fingerprint spare)" = "$blank" ]

if [ "$BOOT" = second ]; then
  agent apply single "$(raid single "$(disk spare)")" "is set up"
  agent apply cache "" "unmount /mnt/fast"
  [ "$(grep -c "active raid0" /proc/mdstat)" = 2 ]
fi
sync
echo "all checks passed"
poweroff -f

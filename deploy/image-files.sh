#!/usr/bin/env bash
# Usage: image-files.sh FOLDER CA_ROOTS
# Fills a new folder with the files of the Dockerfile's image: programs from PATH, and what they need. No shell.
set -euo pipefail
root=$1
ca_roots=$2
umask 022
mkdir "$root"

# With no cache of libraries, the loader looks only in the folders built into it. libc is in one.
searched=$(dirname "$(ldd "$(command -v forebay)" | awk '$1 ~ /^libc\.so/ { print $3 }')")

for name in forebay forebay-fs blkid findmnt losetup mdadm mke2fs mkfs.xfs mount; do
  program=$(command -v "$name") || { echo "$name is not on PATH" >&2; exit 1; }
  # The mode also drops set-user-ID.
  install -D -m 755 "$program" "$root/usr/local/bin/$name"
  # ldd fails on a static program.
  { ldd "$program" 2>/dev/null || true; } | while read -r library arrow path _; do
    if [[ $arrow == '=>' ]]; then
      [[ $path == /* ]] || { echo "$name lacks $library" >&2; exit 1; }
      install -D -m 755 "$path" "$root$searched/$library"
    elif [[ $library == /* ]]; then
      install -D -m 755 "$library" "$root$library"
    fi
  done
done

install -D -m 644 "$ca_roots" "$root/etc/ssl/certs/ca-certificates.crt"
install -d -m 1777 "$root/tmp"
install -d -m 700 "$root/root"
echo 'root:x:0:0::/root:' >"$root/etc/passwd"
echo 'root:x:0:' >"$root/etc/group"
# mke2fs looks here to refuse a device that is mounted.
ln -s /proc/mounts "$root/etc/mtab"

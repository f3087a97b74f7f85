#!/bin/bash
# Alluxio's command line, as far as Forebay and its tests use it.
case ${1-} in
  fs) exec alluxio-java USER alluxio.cli.fs.FileSystemShell "${@:2}" ;;
  fsadmin) exec alluxio-java USER alluxio.cli.fsadmin.FileSystemAdminShell "${@:2}" ;;
esac
echo "the test image has only 'alluxio fs' and 'alluxio fsadmin'" >&2
exit 2

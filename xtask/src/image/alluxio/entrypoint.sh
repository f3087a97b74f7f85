#!/bin/bash
# Starts one Alluxio process. Takes the arguments and variables that the official image's entry point takes.
set -eu
cd /opt/alluxio

# The official image saves these variables as shell source, which expands what they hold. So does this one,
# or the tests would miss text that is unsafe there.
for name in ALLUXIO_{,MASTER_,JOB_MASTER_,WORKER_,JOB_WORKER_,PROXY_,FUSE_,USER_}JAVA_OPTS; do
  printf '%s="%s"\n' "$name" "${!name-}"
done >conf/alluxio-env.sh

case "${1-} ${2-}" in
  'master-only --no-format') exec alluxio-java MASTER alluxio.master.AlluxioMaster ;;
  'job-master ') exec alluxio-java JOB_MASTER alluxio.master.AlluxioJobMaster ;;
  'worker-only --no-format') exec alluxio-java WORKER alluxio.worker.AlluxioWorker ;;
  'worker-only ')
    alluxio-java USER alluxio.cli.Format worker
    exec alluxio-java WORKER alluxio.worker.AlluxioWorker
    ;;
  'job-worker ') exec alluxio-java JOB_WORKER alluxio.worker.AlluxioJobWorker ;;
  'proxy ') exec alluxio-java PROXY alluxio.proxy.AlluxioProxy ;;
  'fuse --fuse-opts='*)
    # What a killed predecessor left.
    umount -l "$3" 2>/dev/null || true
    exec alluxio-java FUSE alluxio.fuse.AlluxioFuse -o "${2#*=}" -m "$3" -a "$4"
    ;;
esac
echo "the test image does not know these arguments: $*" >&2
exit 2

# Stripes over the local NVMe disks of an AKS node pool.
apiVersion: scylla.scylladb.com/v1alpha1
kind: NodeConfig
metadata:
  name: cache
spec:
  placement:
    nodeSelector:
      kubernetes.azure.com/agentpool: cache
  localDiskSetup:
    raids:
      - name: cache
        type: RAID0
        RAID0:
          devices:
            modelRegex: Microsoft NVMe Direct Disk
    filesystems:
      - {device: /dev/md/cache, type: xfs}
    mounts:
      - {device: /dev/md/cache, mountPoint: /mnt/cache, unsupportedOptions: [noatime]}

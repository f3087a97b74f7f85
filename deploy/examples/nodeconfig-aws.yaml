# Stripes over the instance store of an EKS node group. EBS volumes have another model.
apiVersion: scylla.scylladb.com/v1alpha1
kind: NodeConfig
metadata:
  name: cache
spec:
  placement:
    nodeSelector:
      eks.amazonaws.com/nodegroup: cache
  localDiskSetup:
    raids:
      - name: cache
        type: RAID0
        RAID0:
          devices:
            modelRegex: Instance Storage
    filesystems:
      - {device: /dev/md/cache, type: xfs}
    mounts:
      - {device: /dev/md/cache, mountPoint: /mnt/cache, unsupportedOptions: [noatime]}

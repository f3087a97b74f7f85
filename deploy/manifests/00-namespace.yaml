apiVersion: v1
kind: Namespace
metadata:
  name: forebay-system
  labels:
    # The CSI plugin mounts on the nodes.
    pod-security.kubernetes.io/enforce: privileged

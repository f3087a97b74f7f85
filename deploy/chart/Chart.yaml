apiVersion: v2
name: forebay
description: Puts remote data next to the pods that read it
type: application
# Both are the workspace's version, which a test holds.
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is stable from here on.
kubeVersion: ">=1.30.0-0"
keywords: [dataset, cache, csi, fuse]

apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# The API server has no client certificate, and nothing outside the cluster can reach this port.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
resolvConf: ""
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
volumePluginDir: /var/lib/kubelet/volume-plugins
# Changed Secrets and ConfigMaps reach pods in seconds, not in a minute.
syncFrequency: 5s
# The disk is the host's, and a collected image could not be pulled again.
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100

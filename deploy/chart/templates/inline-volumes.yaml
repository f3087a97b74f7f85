{{- /* How a FUSE pod without privilege gets its socket and its cache. See docs/security.md. */ -}}
# A second name for the same plugin, since a driver's volumeLifecycleModes cannot change.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: inline.csi.forebay.io
  labels:
    {{- include "forebay.labels" "csi" | nindent 4 }}
    # Otherwise OpenShift admits it only in privileged namespaces.
    security.openshift.io/csi-ephemeral-volume-profile: restricted
spec:
  attachRequired: false
  # Names the pod, which the plugin then reads from the API server.
  podInfoOnMount: true
  # The plugin sets the owner.
  fsGroupPolicy: None
  volumeLifecycleModes: [Ephemeral]
---
# The plugin knows a FUSE pod by its owner reference, which the pod's author could forge.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forebay-inline-volumes
  labels:
    {{- include "forebay.labels" "csi" | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [daemonsets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  matchConditions:
    - name: names-the-driver
      expression: >-
        [dyn(object).?spec, dyn(object).?spec.?template.?spec].exists(pod,
          pod.?volumes.orValue([]).exists(volume, volume.?csi.?driver.orValue('') == 'inline.csi.forebay.io'))
  variables:
    - name: isUnchanged
      expression: oldObject != null && dyn(object).spec.template == dyn(oldObject).spec.template
    - name: isTrusted
      expression: >-
        request.userInfo.username in
          ['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager'] ||
        authorizer.group('forebay.io').resource('inlinevolumes').namespace(request.namespace).check('use').allowed()
  validations:
    - message: Volumes of the driver inline.csi.forebay.io are for Forebay's own pods. Use a Dataset's PVC, or edit its runtime.
      reason: Forbidden
      expression: variables.isUnchanged || variables.isTrusted || {{ include "forebay.hasHostAccess" . }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forebay-inline-volumes
  labels:
    {{- include "forebay.labels" "csi" | nindent 4 }}
spec:
  policyName: forebay-inline-volumes
  validationActions: [Deny]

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
  {{- /* The operator builds pods from these annotations of a DaemonSet, and from the template of one that it owns. */}}
  {{- $records := toJson (list "forebay.io/owner" "forebay.io/rollout" "forebay.io/sweep" "forebay.io/former-sweep") }}
  {{- $isInline := "pod.?volumes.orValue([]).exists(volume, volume.?csi.?driver.orValue('') == 'inline.csi.forebay.io')" }}
  matchConditions:
    - name: names-the-driver-or-has-a-record
      expression: >-
        [dyn(object), dyn(oldObject)].exists(one, one != null &&
          [one.?spec, one.?spec.?template.?spec].exists(pod, {{ $isInline }})) ||
        request.kind.kind == 'DaemonSet' && {{ $records }}.exists(key, object.metadata.?annotations[?key].hasValue() &&
          (key != 'forebay.io/owner' || object.metadata.annotations[key].startsWith('ThinRuntime/')))
  variables:
    - name: keepsTemplate
      expression: >-
        oldObject != null && (dyn(object).spec.template == dyn(oldObject).spec.template ||
          ![dyn(object).?spec.?template.?spec, dyn(oldObject).?spec.?template.?spec].exists(pod, {{ $isInline }}))
    # Removing a record is harmless, and retries a rollout.
    - name: keepsRecords
      expression: >-
        oldObject != null && {{ $records }}.all(key, !object.metadata.?annotations[?key].hasValue() ||
          object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
    - name: isTrusted
      expression: >-
        request.userInfo.username in
          ['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager'] ||
        authorizer.group('forebay.io').resource('inlinevolumes').namespace(request.namespace).check('use').allowed()
  validations:
    - message: >-
        Volumes of the driver inline.csi.forebay.io, and the operator's annotations on a DaemonSet, are for Forebay's own
        pods. Use a Dataset's PVC, or edit its runtime.
      reason: Forbidden
      expression: variables.keepsTemplate && variables.keepsRecords || variables.isTrusted || {{ include "forebay.hasHostAccess" . }}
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

{{- /* A DataMigrate's pods run only Forebay's own program, so its author needs the right to their Secrets and PVCs. */ -}}
{{- if and .Values.hostAccess.restricted (include "forebay.runtimes" .) }}
{{- $sidesChanged := "oldObject == null || ['from', 'to', 'options'].exists(key, dyn(object).?spec[?key] != dyn(oldObject).?spec[?key])" }}
{{ include "forebay.accessPolicy" (list "forebay-datamigrates" "datamigrates") }}
  variables:
    - name: spec
      expression: dyn(object).?spec.orValue({})
    - name: closed
      expression: >-
        variables.spec.filter(key, !(
          key in ['affinity', 'block', 'from', 'image', 'imagePullPolicy', 'imageTag', 'nodeSelector', 'options',
            'parallelOptions', 'parallelism', 'policy', 'resources', 'runAfter', 'runtimeType', 'schedule',
            'schedulerName', 'to', 'tolerations', 'ttlSecondsAfterFinished'] ||
          key == 'podMetadata' && size(variables.spec.podMetadata.?annotations.orValue({})) == 0 ||
          oldObject != null && variables.spec[?key] == dyn(oldObject).?spec[?key])).map(key, 'spec.' + key)
    - name: usesPvc
      expression: >-
        ({{ $sidesChanged }}) &&
        ['from', 'to'].exists(side, string(variables.spec[?side].?externalStorage.?uri.orValue('')).startsWith('pvc://'))
    # A new address would get the old credentials.
    - name: secrets0
      expression: >-
        !({{ $sidesChanged }}) ? [] :
        ['from', 'to'].map(side, variables.spec[?side].?externalStorage.?encryptOptions.orValue([])
          .map(option, string(option.?valueFrom.?secretKeyRef.?name.orValue(''))).join(','))
        .join(',').split(',').filter(name, name != '')
    {{- include "forebay.secretVariables" . | nindent 4 }}
  validations:
    {{- include "forebay.requireHostAccess" . | nindent 4 }}
    - expression: >-
        !variables.usesPvc || authorizer.group('batch').resource('jobs').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        {{ include "forebay.subject" . }} + 'pvc://: this takes the right to create jobs in the namespace. ' +
        'Name a Dataset, or ask an administrator for that right. See docs/security.md'
    {{- include "forebay.requireSecrets" . | trim | nindent 4 }}
---
{{ include "forebay.accessBinding" "forebay-datamigrates" }}
---
# On the native engine, the pods use a Dataset's buckets with the Dataset's own Secrets.
{{ include "forebay.accessPolicy" (list "forebay-datamigrates-of-datasets" "datamigrates") }}
  paramKind: {apiVersion: data.fluid.io/v1alpha1, kind: Dataset}
  # The API server learns of a new CRD late, and would refuse every DataMigrate until then.
  failurePolicy: Ignore
  matchConditions:
    - name: its-dataset
      expression: >-
        params != null &&
        params.metadata.?annotations[?'forebay.io/runtime-kind'].orValue('ThinRuntime') == 'ThinRuntime' &&
        ['from', 'to'].exists(side, dyn(object).?spec[?side].?dataset.?name.orValue('') == params.metadata.name)
    - name: sides-changed
      expression: >-
        {{ $sidesChanged }}
  variables:
    - name: secrets0
      expression: >-
        (dyn(params).?spec.?mounts.orValue([]) + [dyn({'encryptOptions': dyn(params).?spec.?sharedEncryptOptions.orValue([])})])
        .map(set, set.?encryptOptions.orValue([])
          .map(option, string(option.?valueFrom.?secretKeyRef.?name.orValue(''))).join(','))
        .join(',').split(',').filter(name, name != '')
    {{- include "forebay.secretVariables" . | nindent 4 }}
  validations:
    {{- include "forebay.requireSecrets" . | trim | nindent 4 }}
---
{{ include "forebay.accessBinding" "forebay-datamigrates-of-datasets" }}
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
{{- end }}

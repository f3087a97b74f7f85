{{- /* What amounts to root on the nodes takes a right of its own. See docs/security.md. */ -}}
# Bound to nobody. Cluster administrators hold the right through their wildcards.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forebay-host-access
  labels:
    {{- include "forebay.labels" "access" | nindent 4 }}
rules:
  - apiGroups: [forebay.io]
    resources: [hostaccess]
    verbs: [use]
{{- $runtimes := include "forebay.runtimes" . }}
{{- if and .Values.hostAccess.restricted $runtimes }}
{{- /* A tenant policy is the administrator's own list of what runtimes and Datasets may do, and takes this one's place. */}}
{{- $checksFields := not .Values.tenants.enabled }}
---
# The scale subresource sets only `replicas`, which needs no right.
{{ include "forebay.accessPolicy" (list "forebay-runtimes" $runtimes) }}
  variables:
    {{- include "forebay.runtimeVariables" (list "object" "oldObject") | nindent 4 }}
    - name: cachePaths
      expression: >-
        {{ toJson .Values.hostAccess.cachePaths }} + [''] +
        variables.old.?tieredstore.?levels.orValue([]).filter(level, level.?volumeType.orValue('') == 'hostPath')
          .map(level, string(level.?path.orValue(''))).join(',').split(',')
    # Only the native engine keeps to a folder of its own under each path.
    - name: isCacheSafe
      expression: >-
        !('spec.tieredstore' in variables.changed) || variables.isNative &&
        variables.spec.tieredstore.all(key, key == 'levels') &&
        variables.spec.tieredstore.?levels.orValue([]).all(level,
          level.all(key, key in ['mediumtype', 'path', 'quota', 'quotaList', 'high', 'low', 'volumeType', 'volumeSource']) &&
          level.?volumeSource.orValue({}).all(key, key == 'emptyDir') &&
          (level.?volumeType.orValue('') == 'emptyDir' ||
            level.?path.orValue('').split(',').all(path, path in variables.cachePaths)))
    - name: account
      expression: "'spec.serviceAccountName' in variables.changed ? string(variables.spec.serviceAccountName) : ''"
    - name: isRestricted
      expression: >-
        [0, 1].map(at, object.kind == 'ThinRuntime' && !variables.onHostNetwork[at] && !variables.hasHostPid[at] &&
          [[variables.spec, variables.old][at]].all(spec, spec.?profileName.orValue('') in ['', 'native'] &&
            !spec.?fuse.?volumeMounts.hasValue() && !spec.?fuse.?ports.hasValue()))
    # On OpenShift, the operator grants the privileged SCC to the account of a runtime whose pods need it.
    - name: gainsPrivilege
      expression: >-
        !variables.isRestricted[0] &&
        (variables.account != '' || variables.isRestricted[1] && variables.spec.?serviceAccountName.orValue('') != '')
    - name: closed
      expression: >-
        {{- if $checksFields }}
        variables.unsafe + (variables.isCacheSafe ? [] : ['spec.tieredstore']) +
        {{- end }}
        (variables.gainsPrivilege && namespaceObject.metadata.?annotations[?'openshift.io/sa.scc.uid-range'].hasValue() ?
          ['spec.serviceAccountName (on OpenShift)'] : [])
    - name: named
      expression: >-
        [variables.spec, variables.old].map(spec, ([string(spec.?secret.orValue(''))] +
          [spec, spec.?fuse.orValue({}), spec.?master.orValue({}), spec.?worker.orValue({})].map(part,
            part.?imagePullSecrets.orValue([]).map(secret, string(secret.?name.orValue(''))).join(',')) +
          spec.?volumes.orValue([]).map(volume, ([string(volume.?secret.?secretName.orValue(''))] +
            volume.?projected.?sources.orValue([]).map(source, string(source.?secret.?name.orValue('')))).join(','))
        ).join(',').split(','))
    - name: secrets0
      expression: variables.named[0].filter(name, name != '' && !(name in variables.named[1]))
    {{- include "forebay.secretVariables" . | nindent 4 }}
  validations:
    {{- include "forebay.requireHostAccess" . | nindent 4 }}
    {{- include "forebay.requireAccount" (list "variables.account" "'spec.serviceAccountName'") | nindent 4 }}
    {{- include "forebay.requireSecrets" . | trim | nindent 4 }}
---
{{ include "forebay.accessBinding" "forebay-runtimes" }}
---
{{ include "forebay.accessPolicy" (list "forebay-datasets" "datasets") }}
  variables:
    - name: spec
      expression: dyn(object).?spec.orValue({})
    - name: sourcesChanged
      expression: >-
        {{- include "forebay.sourcesChanged" . | nindent 8 }}
    - name: mounts
      expression: "variables.sourcesChanged ? variables.spec.?mounts.orValue([]) : []"
    # Each mount's own options, and the shared ones.
    - name: optionSets
      expression: >-
        !variables.sourcesChanged ? [] : variables.mounts + [dyn({
          'options': dyn(variables.spec.?sharedOptions.orValue({})),
          'encryptOptions': dyn(variables.spec.?sharedEncryptOptions.orValue([]))})]
    {{- if $checksFields }}
    {{- $prefix := "^(s3a?|aws|minio|oss|alluxiounderfss3|fs(s3a?|oss|cos|obs|gcs|gs|azure)|gcs|azure(blob)?|http|hf)?" }}
    {{- /* Options that name an address or bring credentials, or shape the requests. Without `-`, `.` and `_`. */}}
    {{- $options := list
      "endpoint(url|region)?" "url" "bucket" "(default)?region(name)?" "provider" "usetls" "connectionsslenabled"
      "(force)?pathstyle(access)?" "disablednsbuckets" "access(key(id|secret)?)?" "secret((access)?key)?" "ak(id|secret)"
      "(session|security|access)?token" "ca(cert|crt|bundle)" "headers" "no(slash|escape)" "serviceaccountcredentials"
      "account(name|key)?" "key" "storageaccount(name|key)" "sasurl" "connectionstring" "tenant(id)?" "client(id|secret)"
      "role(arn|sessionname|sessionduration|externalid)" "requesterpays" "userproject" "(object)?acl" "bucketpolicyonly"
      "storageclass" "accesstier" "serversideencryption" "sse(kmskeyid|customer(algorithm|key|keybase64))"
      "list(chunk|version|urlencode)" "v2auth" "directory(bucket|markers)" "use(dualstack|accelerateendpoint)"
      "chunksize" "(upload|copy)cutoff" "uploadconcurrency" "maxuploadparts" "disable(checksum|http2)" }}
    {{- /* In `options`, these name a file in the FUSE pod. */}}
    {{- $files := list "serviceaccountfile" "credentialpath" "clientcertificatepath" "serviceprincipalfile" }}
    {{- $plain := "lowerAscii().replace('-', '').replace('.', '').replace('_', '')" }}
    - name: unsafeOptions
      expression: >-
        variables.optionSets.map(set, (
          set.?options.orValue({}).filter(name, !(name == 'env_auth' && set.options[name] == 'false')).map(name, string(name)) +
          set.?encryptOptions.orValue([]).map(option, string(option.name))
            .filter(name, !name.{{ $plain }}.matches('{{ $prefix }}({{ join "|" $files }})$'))
        ).filter(name, !name.{{ $plain }}.matches('{{ $prefix }}({{ join "|" $options }})$')).join(', ')
        ).filter(names, names != '')
    - name: closed
      expression: >-
        variables.spec.filter(key, !(key in ['accessModes', 'mounts', 'nodeAffinity', 'owner', 'placement', 'runtimes',
            'sharedOptions', 'sharedEncryptOptions', 'tolerations']) &&
          (oldObject == null || variables.spec[?key] != dyn(oldObject).?spec[?key])).map(key, 'spec.' + key) +
        variables.mounts.map(mount, mount.filter(key,
            !(key in ['name', 'mountPoint', 'path', 'readOnly', 'shared', 'options', 'encryptOptions'])).join(', '))
          .filter(keys, keys != '').map(keys, 'spec.mounts[].' + keys) +
        variables.mounts.filter(mount, !mount.mountPoint.matches(
            '^(s3[an]?|minio|oss|cosn?|obs|gc?s|az|azure|azureblob|wasbs|abfss|https?|hf|dataset)://'))
          .map(mount, 'the mountPoint of mount ' + mount.?name.orValue('with no name')) +
        variables.unsafeOptions.map(names, 'option ' + names)
    {{- end }}
    - name: secrets0
      expression: >-
        variables.optionSets.map(set, set.?encryptOptions.orValue([])
          .map(option, string(option.?valueFrom.?secretKeyRef.?name.orValue(''))).join(','))
        .join(',').split(',').filter(name, name != '')
    {{- include "forebay.secretVariables" . | nindent 4 }}
  validations:
    {{- if $checksFields }}
    {{- include "forebay.requireHostAccess" . | nindent 4 }}
    {{- end }}
    {{- include "forebay.requireSecrets" . | trim | nindent 4 }}
---
{{ include "forebay.accessBinding" "forebay-datasets" }}
{{- $kinds := dict "alluxioruntimes" "AlluxioRuntime" "cacheruntimes" "CacheRuntime" "jindoruntimes" "JindoRuntime" "juicefsruntimes" "JuiceFSRuntime" "thinruntimes" "ThinRuntime" "vineyardruntimes" "VineyardRuntime" }}
{{- range splitList ", " $runtimes }}
{{- $name := print "forebay-datasets-of-" . }}
---
# A Dataset's sources are read with all that its runtime has, so choosing them takes the rights that the runtime took.
{{ include "forebay.accessPolicy" (list $name "datasets") }}
  paramKind: {apiVersion: data.fluid.io/v1alpha1, kind: {{ get $kinds . }}}
  # The API server learns of a new CRD late, and would refuse every Dataset until then.
  failurePolicy: Ignore
  matchConditions:
    - name: its-runtime
      expression: params != null && params.metadata.name == object.metadata.name
    - name: sources-changed
      expression: >-
        {{- include "forebay.sourcesChanged" $ | nindent 8 }}
  variables:
    {{- if $checksFields }}
    {{- include "forebay.runtimeVariables" (list "params" "null") | nindent 4 }}
    - name: closed
      expression: >-
        size(variables.unsafe) == 0 ? [] :
          ['spec.mounts, since its {{ get $kinds . }} has host access (' + variables.unsafe.join(', ') + ')']
    {{- end }}
    - name: account
      expression: string(dyn(params).?spec.?serviceAccountName.orValue(''))
  validations:
    {{- if $checksFields }}
    {{- include "forebay.requireHostAccess" $ | nindent 4 }}
    {{- end }}
    {{- include "forebay.requireAccount" (list "variables.account" "'spec.mounts, which its runtime reads as an account'") | nindent 4 }}
---
{{ include "forebay.accessBinding" $name }}
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
{{- end }}
---
{{ include "forebay.accessPolicy" (list "forebay-dataloads" "dataloads") }}
  variables:
    - name: spec
      expression: dyn(object).?spec.orValue({})
    - name: closed
      expression: >-
        variables.spec.filter(key, !(
          key in ['affinity', 'dataset', 'loadMetadata', 'nodeSelector', 'options', 'policy', 'resources', 'runAfter',
            'schedule', 'schedulerName', 'target', 'tolerations', 'ttlSecondsAfterFinished'] ||
          key == 'podMetadata' && size(variables.spec.podMetadata.?annotations.orValue({})) == 0 ||
          oldObject != null && variables.spec[?key] == dyn(oldObject).?spec[?key])).map(key, 'spec.' + key)
  validations:
    {{- include "forebay.requireHostAccess" . | nindent 4 }}
---
{{ include "forebay.accessBinding" "forebay-dataloads" }}
{{- end }}

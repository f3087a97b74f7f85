{{/* Parts of the admission policies in access.yaml. Each list names what is allowed, so a later field starts out closed. */}}

{{/* CEL: whether the author holds the right that the ClusterRole forebay-host-access grants. */}}
{{- define "forebay.hasHostAccess" -}}
authorizer.group('forebay.io').resource('hostaccess').namespace(request.namespace).check('use').allowed()
{{- end }}

{{/* CEL: the start of a refusal. */}}
{{- define "forebay.subject" -}}
request.kind.kind + ' ' + request.namespace + '/' + object.metadata.name + ': '
{{- end }}

{{/* The validation of `variables.closed`, a list of the fields that need host access. */}}
{{- define "forebay.requireHostAccess" -}}
- expression: >-
    size(variables.closed) == 0 || {{ include "forebay.hasHostAccess" . }}
  reason: Forbidden
  messageExpression: >-
    {{ include "forebay.subject" . }} + variables.closed.join(', ') +
    ': this can give root on the nodes. Leave it out, or ask an administrator for the ClusterRole forebay-host-access. See docs/security.md'
{{- end }}

{{/* Takes CEL for an account's name, or '', and for the field that names it. */}}
{{- define "forebay.requireAccount" -}}
- expression: >-
    {{ first . }} == '' ||
    authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name({{ first . }}).check('impersonate').allowed() ||
    authorizer.group('').resource('serviceaccounts').subresource('token').namespace(request.namespace).name({{ first . }}).check('create').allowed()
  reason: Forbidden
  messageExpression: >-
    {{ include "forebay.subject" . }} + {{ last . }} + ': you may not act as ServiceAccount ' + {{ first . }} +
    '. Ask an administrator for the right to impersonate it'
{{- end }}

{{/*
The variables that follow `secrets0`, a list of names: each drops the first name of the one before. One expression may
ask the authorizer only twice, so each Secret needs a validation of its own.
*/}}
{{- define "forebay.secretVariables" -}}
- name: readsAllSecrets
  expression: authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
{{- range until 8 }}
- name: secrets{{ add1 . }}
  expression: variables.secrets{{ . }}.filter(name, name != variables.secrets{{ . }}[0])
{{- end }}
{{- end }}

{{- define "forebay.requireSecrets" -}}
{{- range until 8 }}
- expression: >-
    size(variables.secrets{{ . }}) == 0 || variables.readsAllSecrets ||
    authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets{{ . }}[0]).check('get').allowed()
  reason: Forbidden
  messageExpression: >-
    {{ include "forebay.subject" . }} + 'you may not read Secret ' + variables.secrets{{ . }}[0] +
    '. Name another, or ask an administrator for the right to get it'
{{- end }}
- expression: size(variables.secrets8) == 0 || variables.readsAllSecrets
  reason: Forbidden
  message: To name more than 8 Secrets, you need the right to get all Secrets of the namespace.
{{- end }}

{{/* Takes CEL for a podMetadata. Annotations can make other webhooks add containers to a pod. */}}
{{- define "forebay.isPlainPodMetadata" -}}
size({{ . }}.?annotations.orValue({})) == 0 && {{ . }}.?labels.orValue({}).all(key, key == 'azure.workload.identity/use')
{{- end }}

{{/*
Takes CEL for a runtime and for its former self, which may be null. Ends in `unsafe`, the fields that are new or changed
and can give root on the nodes, apart from `tieredstore`.
*/}}
{{- define "forebay.runtimeVariables" -}}
{{- $parts := list "fuse" "client" "master" "worker" "jobMaster" "jobWorker" -}}
- name: spec
  expression: dyn({{ first . }}).?spec.orValue({})
- name: old
  expression: "dyn({{ last . }}) == null ? dyn({}) : dyn({{ last . }}).?spec.orValue({})"
- name: isNative
  expression: >-
    {{ first . }}.kind == 'ThinRuntime' && variables.spec.?profileName.orValue('') in ['', 'native', 'rclone']
- name: changed
  expression: >-
    variables.spec.filter(key, !(key in {{ toJson $parts }}) && variables.spec[?key] != variables.old[?key])
      .map(key, 'spec.' + key)
    {{- range $parts }} +
    variables.spec.?{{ . }}.orValue({}).filter(key, variables.spec.{{ . }}[?key] != variables.old.?{{ . }}[?key])
      .map(key, 'spec.{{ . }}.' + key)
    {{- end }}
- name: onHostNetwork
  expression: >-
    [variables.spec, variables.old].map(spec, spec.?fuse.?networkMode.orValue('') == '' ?
      spec.?serviceAccountName.orValue('') == '' && ({{ first . }}.kind == 'JuiceFSRuntime' ||
        !(spec.?profileName.orValue('') in ['', 'native']) && spec.?worker.?enabled.orValue(false) != true) :
      spec.fuse.networkMode != 'ContainerNetwork')
- name: hasHostPid
  expression: >-
    [dyn({{ first . }}), dyn({{ last . }})].map(runtime, runtime != null &&
      runtime.metadata.?annotations[?'runtime.fluid.io/fuse.hostpid'].orValue('').lowerAscii() == 'true')
- name: unsafe
  expression: >-
    (dyn({{ last . }}) == null && {{ first . }}.kind != 'ThinRuntime' ? ['kind'] : []) +
    (variables.hasHostPid[0] && !variables.hasHostPid[1] ? ['annotation runtime.fluid.io/fuse.hostpid'] : []) +
    (variables.onHostNetwork[0] && !variables.onHostNetwork[1] ? ['spec.fuse.networkMode (the host network)'] : []) +
    variables.changed.filter(field, !(
      field.matches('[.](replicas|resources|nodeSelector|tolerations|cleanPolicy|cleanCachePolicy|management|disablePrometheus|imagePullPolicy|imagePullSecrets|serviceAccountName|tieredstore)$') ||
      field == 'spec.fuse.networkMode' && variables.spec.fuse.networkMode in ['', 'ContainerNetwork'] ||
      variables.isNative && field in ['spec.profileName', 'spec.fuse.options'] ||
      field == 'spec.fuse.podMetadata' && {{ include "forebay.isPlainPodMetadata" "variables.spec.fuse.podMetadata" }}))
{{- end }}

{{/* CEL: whether a Dataset is new, or what it reaches has changed. A new address would get the old credentials. */}}
{{- define "forebay.sourcesChanged" -}}
oldObject == null || ['mounts', 'sharedOptions', 'sharedEncryptOptions', 'accessModes', 'owner'].exists(key,
  dyn(object).?spec[?key] != dyn(oldObject).?spec[?key])
{{- end }}

{{/* Takes a policy's name, and its resources with commas between them. */}}
{{- define "forebay.accessPolicy" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ first . }}
  labels:
    {{- include "forebay.labels" "access" | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [data.fluid.io]
        apiVersions: ["*"]
        resources: [{{ last . }}]
        operations: [CREATE, UPDATE]
        scope: Namespaced
{{- end }}

{{/* Takes a policy's name. */}}
{{- define "forebay.accessBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
  labels:
    {{- include "forebay.labels" "access" | nindent 4 }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}

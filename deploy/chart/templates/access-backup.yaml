{{- /* The operator writes a DataBackup with its own rights, so its author's are checked here. See docs/security.md. */ -}}
{{- if and .Values.hostAccess.restricted (include "forebay.runtimes" .) }}
{{ include "forebay.accessPolicy" (list "forebay-databackups" "databackups") }}
  matchConditions:
    - name: spec-changed
      expression: oldObject == null || dyn(object).?spec != dyn(oldObject).?spec
  {{- /* A tenant policy lists the host paths, and takes the place of host access. */}}
  {{- if not .Values.tenants.enabled }}
  variables:
    - name: closed
      expression: "string(dyn(object).?spec.?backupPath.orValue('')).startsWith('local:') ? ['spec.backupPath'] : []"
  {{- end }}
  validations:
    {{- if not .Values.tenants.enabled }}
    {{- include "forebay.requireHostAccess" . | nindent 4 }}
    {{- end }}
    - expression: authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        {{ include "forebay.subject" . }} +
        "a backup holds the credentials of the Dataset's mounts. Ask an administrator for the right to get the namespace's Secrets"
---
{{ include "forebay.accessBinding" "forebay-databackups" }}
{{- end }}

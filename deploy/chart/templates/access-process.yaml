{{- /* The operator creates a DataProcess's Job, so its author's rights are checked here. See docs/security.md. */ -}}
{{- if and .Values.hostAccess.restricted (include "forebay.runtimes" .) }}
{{ include "forebay.accessPolicy" (list "forebay-dataprocesses" "dataprocesses") }}
  # Any edit but the TTL's runs the pod again, with all that it has.
  matchConditions:
    - name: it-runs-again
      expression: >-
        oldObject == null || [dyn(object), dyn(oldObject)].exists(either, either.?spec.orValue({}).exists(key,
          key != 'ttlSecondsAfterFinished' && dyn(object).?spec[?key] != dyn(oldObject).?spec[?key]))
  variables:
    - name: processor
      expression: dyn(object).?spec.?processor.orValue({})
    - name: pod
      expression: variables.processor.?job.?podSpec.orValue({})
    - name: containers
      expression: >-
        [variables.processor.?script.orValue({})] + variables.pod.?containers.orValue([]) +
        variables.pod.?initContainers.orValue([])
    - name: volumes
      expression: variables.pod.?volumes.orValue([]) + variables.processor.?script.?volumes.orValue([])
    - name: volumeTypes
      expression: variables.volumes.map(volume, volume.map(key, string(key)).join(',')).join(',').split(',')
    - name: closed
      expression: >-
        ['hostNetwork', 'hostPID', 'hostIPC'].filter(key, variables.pod[?key].orValue(false) == true) +
        variables.volumeTypes.filter(key, !(key in ['', 'name', 'configMap', 'csi', 'downwardAPI', 'emptyDir', 'ephemeral',
          'image', 'nfs', 'persistentVolumeClaim', 'projected', 'secret'])).map(key, 'volumes[].' + key) +
        (variables.containers.exists(container, container.?ports.orValue([]).exists(port, port.?hostPort.orValue(0) != 0)) ?
          ['ports[].hostPort'] : []) +
        (variables.containers + [variables.pod]).map(part, part.?securityContext.orValue({})).map(context,
          context.filter(key, !(
            key in ['allowPrivilegeEscalation', 'fsGroup', 'fsGroupChangePolicy', 'readOnlyRootFilesystem', 'runAsGroup',
              'runAsNonRoot', 'runAsUser', 'supplementalGroups', 'supplementalGroupsPolicy'] ||
            key == 'privileged' && context.privileged == false ||
            key in ['appArmorProfile', 'seccompProfile'] && context[key].?type.orValue('') != 'Unconfined' ||
            key == 'capabilities' && context.capabilities.?add.orValue([]).all(name, name == 'NET_BIND_SERVICE')
          )).map(key, 'securityContext.' + string(key)).join(', ')).filter(keys, keys != '')
    # What reaches the namespace's other objects, or what other policies and webhooks act on.
    - name: ofOwnJob
      expression: >-
        variables.pod.filter(key, !(
          key in ['activeDeadlineSeconds', 'affinity', 'containers', 'enableServiceLinks', 'imagePullSecrets',
            'initContainers', 'nodeSelector', 'restartPolicy', 'schedulerName', 'securityContext', 'serviceAccount',
            'serviceAccountName', 'shareProcessNamespace', 'terminationGracePeriodSeconds', 'tolerations',
            'topologySpreadConstraints', 'volumes'] ||
          key == 'automountServiceAccountToken' && variables.pod[key] == false)).map(key, 'podSpec.' + string(key)) +
        variables.volumeTypes.filter(key, !(key in ['', 'name', 'downwardAPI', 'emptyDir', 'secret'])).map(key, 'volumes[].' + key) +
        (variables.containers.exists(container,
          container.?env.orValue([]).exists(entry, entry.?valueFrom.?configMapKeyRef.hasValue()) ||
          container.?envFrom.orValue([]).exists(source, source.?configMapRef.hasValue())) ? ['variables from a ConfigMap'] : []) +
        ['labels', 'annotations'].filter(key, size(variables.processor.?podMetadata[?key].orValue({})) > 0)
          .map(key, 'podMetadata.' + key)
    - name: workload
      expression: "dyn(object).?spec.?policy.orValue('') == 'Cron' ? 'cronjobs' : 'jobs'"
    # In the order in which the operator picks one.
    - name: account
      expression: >-
        ([variables.processor.?serviceAccountName, variables.pod.?serviceAccountName, variables.pod.?serviceAccount]
          .map(name, string(name.orValue(''))).filter(name, name != '') + [''])[0]
    - name: secrets0
      expression: >-
        (variables.pod.?imagePullSecrets.orValue([]).map(secret, string(secret.?name.orValue(''))) +
          variables.containers.map(container, (
            container.?env.orValue([]).map(entry, string(entry.?valueFrom.?secretKeyRef.?name.orValue(''))) +
            container.?envFrom.orValue([]).map(source, string(source.?secretRef.?name.orValue('')))).join(',')) +
          variables.volumes.map(volume, (
            [string(volume.?secret.?secretName.orValue('')), string(volume.?csi.?nodePublishSecretRef.?name.orValue(''))] +
            volume.?projected.?sources.orValue([]).map(source, string(source.?secret.?name.orValue('')))).join(','))
        ).join(',').split(',').filter(name, name != '')
    {{- include "forebay.secretVariables" . | nindent 4 }}
  validations:
    {{- include "forebay.requireHostAccess" . | nindent 4 }}
    - expression: >-
        size(variables.ofOwnJob) == 0 ||
        authorizer.group('batch').resource(variables.workload).namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        {{ include "forebay.subject" . }} + variables.ofOwnJob.join(', ') + ': this takes the right to create ' +
        variables.workload + ' in the namespace. Leave it out, or ask an administrator for that right. See docs/security.md'
    {{- include "forebay.requireAccount" (list "variables.account" "'serviceAccountName'") | nindent 4 }}
    {{- include "forebay.requireSecrets" . | trim | nindent 4 }}
---
{{ include "forebay.accessBinding" "forebay-dataprocesses" }}
{{- end }}

{{/* Names are fixed: the CSI driver's is, so a cluster can have only one Forebay. */}}

{{/* The release's namespace. Privileged pods do not belong in `default`, which is what no choice gives. */}}
{{- define "forebay.namespace" -}}
{{ eq .Release.Namespace "default" | ternary "forebay-system" .Release.Namespace }}
{{- end }}

{{/* Takes the component. Every object needs these: `forebay install` knows its own by the name. */}}
{{- define "forebay.labels" -}}
app.kubernetes.io/name: forebay
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "forebay.image" -}}
{{ .Values.image.repository }}:{{ kindIs "string" .Values.image.tag | ternary .Values.image.tag (int64 .Values.image.tag) }}
{{- with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The resources that belong to an engine. */}}
{{- define "forebay.kinds" -}}
alluxioruntimes: alluxio
cacheruntimeclasses: cacheruntime
cacheruntimes: cacheruntime
jindoruntimes: jindocache
juicefsruntimes: juicefs
nodeconfigs: nodeconfig
thinruntimeprofiles: thin
thinruntimes: thin
vineyardruntimes: vineyard
{{- end }}

{{/* The chosen engines' runtime resources with commas between them, or nothing. */}}
{{- define "forebay.runtimes" -}}
{{- $chosen := list }}
{{- range $plural, $engine := include "forebay.kinds" . | fromYaml }}
  {{- if and (hasSuffix "runtimes" $plural) (has $engine $.Values.engines) }}{{ $chosen = append $chosen $plural }}{{ end }}
{{- end }}
{{- $chosen | sortAlpha | join ", " }}
{{- end }}

{{/* Takes the root and a component's values. */}}
{{- define "forebay.placement" -}}
{{- $fields := pick (last .) "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- $_ := set $fields "imagePullSecrets" (first .).Values.imagePullSecrets }}
{{- range $name, $value := $fields }}{{ if not $value }}{{ $_ := unset $fields $name }}{{ end }}{{ end }}
{{- if $fields }}{{ toYaml $fields }}{{ end }}
{{- end }}

{{/* Takes a live object, or nothing. Gives nothing unless it is someone else's. */}}
{{- define "forebay.isForeign" -}}
{{- if . }}{{ if ne (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "forebay" }}true{{ end }}{{ end }}
{{- end }}

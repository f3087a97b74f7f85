{{- /*
The CRDs are templates, since Helm never upgrades a chart's crds folder. `definitions` links to deploy/crds.
Deleting a CRD deletes its objects, so Helm must keep them.
*/}}
{{- $files := .Files.Glob "definitions/*.yaml" }}
{{- if not $files }}
  {{- fail "the chart's `definitions` must be a link to, or a copy of, deploy/crds" }}
{{- end }}
{{- $engineOf := include "forebay.kinds" . | fromYaml }}
{{- $fluid := list }}
{{- if include "forebay.isForeign" (lookup "storage.k8s.io/v1" "CSIDriver" "" "fuse.csi.fluid.io") }}
  {{- $fluid = append $fluid "CSIDriver fuse.csi.fluid.io" }}
{{- end }}
{{- range $path, $_ := $files }}
  {{- $name := base $path | trimSuffix ".yaml" }}
  {{- $engine := get $engineOf (splitList "." $name | first) }}
  {{- if include "forebay.isForeign" (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name) }}
    {{- /* The other one is scylla-operator's, which Forebay can use as it is. */}}
    {{- if hasSuffix ".fluid.io" $name }}{{ $fluid = append $fluid (print "CustomResourceDefinition " $name) }}{{ end }}
  {{- else if and $.Values.crds.enabled (or (not $engine) (has $engine $.Values.engines)) }}
---
{{ $.Files.Get $path | replace "\r\n" "\n" | replace "\nmetadata:\n" "\nmetadata:\n  annotations:\n    helm.sh/resource-policy: keep\n" }}
  {{- end }}
{{- end }}
{{- with $fluid }}
  {{- fail (printf "Fluid is installed, or left these behind: %s. Forebay needs the same names, so nothing was changed. See docs/moving-from-fluid.md" (join ", " .)) }}
{{- end }}

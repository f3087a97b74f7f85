{{- /*
The CRDs are templates, since Helm never upgrades a chart's crds folder. `definitions` links to deploy/crds.
Deleting a CRD deletes its objects, so Helm and Argo CD must keep them.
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
{{- /*
Under `helm template`, as Argo CD runs it, `lookup` finds nothing, and only the served kinds tell whose a CRD is. The
kinds below are never Forebay's, so the answer is the same before and after a sync.
*/}}
{{- $isScyllas := false }}
{{- if not (lookup "v1" "Namespace" "" "kube-system") }}
  {{- range list "EFCRuntime" "GooseFSRuntime" }}
    {{- if $.Capabilities.APIVersions.Has (print "data.fluid.io/v1alpha1/" .) }}{{ $fluid = append $fluid (print "the CRD of " .) }}{{ end }}
  {{- end }}
  {{- range list "v1" "v1alpha1/ScyllaOperatorConfig" }}
    {{- if $.Capabilities.APIVersions.Has (print "scylla.scylladb.com/" .) }}{{ $isScyllas = true }}{{ end }}
  {{- end }}
{{- end }}
{{- $kept := "\nmetadata:\n  annotations:\n    helm.sh/resource-policy: keep\n    argocd.argoproj.io/sync-options: Prune=false,Delete=false\n" }}
{{- range $path, $_ := $files }}
  {{- $name := base $path | trimSuffix ".yaml" }}
  {{- $engine := get $engineOf (splitList "." $name | first) }}
  {{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name }}
  {{- if or (include "forebay.isForeign" $live) (and $isScyllas (eq $engine "nodeconfig")) }}
    {{- /* The other one is scylla-operator's, which Forebay can use as it is. */}}
    {{- if hasSuffix ".fluid.io" $name }}{{ $fluid = append $fluid (print "CustomResourceDefinition " $name) }}{{ end }}
  {{- else if and $.Values.crds.enabled (or (not $engine) (has $engine $.Values.engines)) }}
---
{{ $.Files.Get $path | replace "\r\n" "\n" | replace "\nmetadata:\n" $kept }}
  {{- end }}
{{- end }}
{{- with $fluid }}
  {{- fail (printf "Fluid is installed, or left these behind: %s. Forebay needs the same names, so nothing was changed. See docs/moving-from-fluid.md" (join ", " .)) }}
{{- end }}

{{/* A StatefulSet's name must leave room for the hash in its pods' labels. */}}
{{- define "extauthz.name" -}}
{{- $name := ternary .Release.Name (printf "%s-extauthz" .Release.Name) (contains "extauthz" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "extauthz.selector" -}}
app.kubernetes.io/name: extauthz
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "extauthz.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "extauthz.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* What follows a Service's name in DNS. */}}
{{- define "extauthz.zone" -}}
{{ .Release.Namespace }}.svc.{{ .Values.cluster.dnsDomain }}
{{- end }}

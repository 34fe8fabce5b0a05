{{- if not (or .Values.cluster.nats .Values.cluster.existingSecret) }}
{{- $name := include "extauthz.name" . }}
{{- /* An upgrade keeps the secret, or new pods could not join the old. */}}
{{- $installed := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "secret" "" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  {{- include "extauthz.metadata" . | nindent 2 }}
data:
  secret: {{ $installed | default (randAlphaNum 48 | b64enc) | quote }}
{{- end }}

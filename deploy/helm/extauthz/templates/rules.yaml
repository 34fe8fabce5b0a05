{{- if and .Values.rules.files .Values.rules.existingConfigMap }}
{{- fail "give rules.files or rules.existingConfigMap, not both" }}
{{- end }}
{{- if not .Values.rules.existingConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "extauthz.name" . }}-rules
  {{- include "extauthz.metadata" . | nindent 2 }}
data:
  {{- range $name, $text := .Values.rules.files }}
  {{ quote $name }}: {{ quote $text }}
  {{- else }}
  example.yaml: |
    domain: example
    descriptors:
      - key: remote_address
        rate_limit: {unit: minute, requests_per_unit: 5}
  {{- end }}
{{- end }}

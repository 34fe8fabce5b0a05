{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "extauthz.name" . }}
  {{- include "extauthz.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "extauthz.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8081}]
      from: {{ toJson .Values.networkPolicy.grpcFrom }}
    - ports: [{port: 8080}]
      from: {{ toJson .Values.networkPolicy.httpFrom }}
    {{- if not .Values.cluster.nats }}
    - ports: [{port: 6222}]
      from:
        - podSelector:
            matchLabels:
              {{- include "extauthz.selector" . | nindent 14 }}
    {{- end }}
    {{- range .Values.networkPolicy.extraIngress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}

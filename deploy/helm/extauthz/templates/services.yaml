# Istio balances calls only over a Service that is not headless, and takes the protocol from the port.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "extauthz.name" . }}
  {{- include "extauthz.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "extauthz.selector" . | nindent 4 }}
  ports:
    - {name: grpc, appProtocol: grpc, port: 8081, targetPort: grpc}
    - {name: http, appProtocol: http, port: 8080, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "extauthz.name" . }}-peers
  {{- include "extauthz.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A node turns ready only after it has met its peers.
  publishNotReadyAddresses: true
  selector:
    {{- include "extauthz.selector" . | nindent 4 }}
  {{- if not .Values.cluster.nats }}
  ports:
    # NATS servers speak first, so a mesh must not wait to detect the protocol.
    - {name: tcp-peers, appProtocol: tcp, port: 6222, targetPort: tcp-peers}
  {{- end }}

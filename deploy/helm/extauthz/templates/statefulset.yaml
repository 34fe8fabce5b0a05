{{- $name := include "extauthz.name" . }}
{{- $mesh := not .Values.cluster.nats }}
{{- if lt (int .Values.terminationGracePeriodSeconds) (add .Values.drainDelaySeconds 5) }}
{{- fail "terminationGracePeriodSeconds must be at least drainDelaySeconds + 5, or a node is killed before it hands over its counts" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  {{- include "extauthz.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-peers
  podManagementPolicy: Parallel
  # Proxies learn of a new pod before the next one stops.
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "extauthz.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "extauthz.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080" }}
      {{- if $mesh }}
      {{- /* Gossip has mutual TLS of its own, and must flow before a sidecar starts and after it stops. */}}
      {{- $_ := set $annotations "traffic.sidecar.istio.io/excludeInboundPorts" "6222" }}
      {{- $_ := set $annotations "traffic.sidecar.istio.io/excludeOutboundPorts" "6222" }}
      {{- end }}
      annotations:
        {{- mergeOverwrite $annotations .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # Services' variables could pass for EXTAUTHZ_ settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "extauthz.selector" . | nindent 14 }}
      containers:
        - name: extauthz
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/bin/extauthz]
          args:
            - serve
            - --rules=/etc/extauthz/rules
            - --state=/var/lib/extauthz
            - --grpc=:8081
            - --http=:8080
            - --drain-delay={{ .Values.drainDelaySeconds }}s
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- $cluster := printf "%s_%s" .Release.Namespace $name }}
            - --cluster-name={{ .Values.cluster.name | default (ternary $cluster (sha1sum $cluster) (le (len $cluster) 63)) }}
            {{- if $mesh }}
            - --peer-listen=[$(POD_IP)]:6222
            - --join={{ $name }}-peers.{{ include "extauthz.zone" . }}:6222
            - --secret-file=/etc/extauthz/cluster/secret
            {{- else }}
            - {{ printf "--nats=%s" (join "," .Values.cluster.nats) | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 8081}
            - {name: http, containerPort: 8080}
            {{- if $mesh }}
            - {name: tcp-peers, containerPort: 6222}
            {{- end }}
          # A node restores its counts before it answers.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # With a subPath, changes to the rules would never arrive.
            - {name: rules, mountPath: /etc/extauthz/rules, readOnly: true}
            - {name: state, mountPath: /var/lib/extauthz}
            {{- if $mesh }}
            - {name: cluster, mountPath: /etc/extauthz/cluster, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: rules
          configMap:
            name: {{ .Values.rules.existingConfigMap | default (printf "%s-rules" $name) | quote }}
        {{- if $mesh }}
        - name: cluster
          secret:
            secretName: {{ .Values.cluster.existingSecret | default $name | quote }}
        {{- end }}
        {{- if not .Values.persistence.enabled }}
        - {name: state, emptyDir: {}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.persistence.size }}
  {{- end }}

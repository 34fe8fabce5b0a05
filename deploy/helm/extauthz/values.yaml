image:
  # Build deploy/Dockerfile, push it where your cluster can pull, and name it here.
  repository: extauthz
  tag: latest
  pullPolicy: IfNotPresent
  pullSecrets: []  # names of Secrets

# Three keep a majority when one fails.
replicas: 3

# Give one of the two. With neither, the nodes serve an example.
rules:
  files: {}  # each file's name and text, as from --set-file rules.files.api=api.yaml
  existingConfigMap: ""

cluster:
  # A Secret whose key "secret" the nodes mesh with. By default the chart makes one.
  existingSecret: ""
  # URLs of an existing NATS, to gossip over in place of a mesh.
  nats: []
  # Keeps installations apart on one NATS. By default, the namespace and the Service's name.
  name: ""
  dnsDomain: cluster.local

# Without claims, counts still outlive a rolling restart, but not the loss of every pod.
persistence:
  enabled: true
  size: 1Gi
  storageClass: ""

# The counter table takes up to half of the memory limit. A CPU limit would stall a node while its peers wait for it.
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 512Mi}

drainDelaySeconds: 5
# Must cover the drain delay, 3 s for calls in flight, the rules' longest max_delay, and saving the counts.
terminationGracePeriodSeconds: 30

podDisruptionBudget:
  enabled: true

# Only the nodes may reach the peer port. The lists are NetworkPolicy peers, and an empty one admits anyone.
networkPolicy:
  enabled: true
  grpcFrom: []
  httpFrom: []
  extraIngress: []

logLevel: info
logFormat: json

# For the rest of serve's flags, and the files that they name.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

fullnameOverride: ""
podAnnotations: {}
podLabels: {}
# Where the platform assigns users, as OpenShift does, set the three IDs to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# What `muster image push default ...` printed. The server and its nodes both run it.
image: ""
# Secrets to pull images with, for the server and its nodes: [{name: my-login}].
imagePullSecrets: []

# The rest of muster.yaml. The chart sets listen, tls, the provider, and where
# Pods find the server and their image.
settings: {}
#  kubernetes:
#    sharedStorageClass: nfs
#    egressExcept: [192.0.2.0/24]
#    allowMounts: true

api:
  # The port of the API, which has TLS.
  port: 7276
  # The host names or addresses by which clients reach it, the usual one first.
  # Muster's own certificate is also good for localhost and the Service's names.
  names: []
  # A kubernetes.io/tls Secret that is good for every one of names. Without it,
  # Muster issues its own certificate.
  tlsSecret: ""
  serviceType: ClusterIP
  serviceAnnotations: {}
  # NetworkPolicy peers that may call the API. With none, any may.
  allowFrom: []

# The claim for the server's database, keys and objects. It is kept when the
# release is uninstalled. SQLite needs a disk: do not put it on NFS.
state:
  size: 10Gi
  # Empty is the default class.
  storageClass: ""
  # A claim to use in place of a new one.
  existingClaim: ""

# For one upgrade only: start although the database was lost, or is older than
# its clusters. See docs/guides/backup.md.
acceptStore: false

# The server's Pod. Those of nodes are under settings.kubernetes.
resources:
  requests: {cpu: 100m, memory: 256Mi}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}

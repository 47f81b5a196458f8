# A StatefulSet never runs a second server while the first may still have the database.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "muster.metadata" . | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "muster.name" . }}
  # In order, a server that a bad setting keeps from starting would block the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "muster.labels" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include "muster.settings" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "muster.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each start would open the keys' files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: server
          image: {{ .Values.image | quote }}
          imagePullPolicy: IfNotPresent
          command: [muster, serve{{ if .Values.acceptStore }}, --accept-store{{ end }}]
          env:
            - {name: PATH, value: "/opt/muster/bin:/usr/local/bin:/usr/bin:/bin"}
            - {name: HOME, value: /tmp}
            - {name: MUSTER_HOME, value: /var/lib/muster}
          ports:
            - {name: api, containerPort: {{ .Values.api.port }}}
            - {name: nodes, containerPort: {{ include "muster.nodesPort" . }}}
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTPS}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            # Plain /readyz also fails for a stopped cluster, which can only be mended through this server.
            httpGet: {path: "/readyz?scope=server", port: api, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 10
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson (.Values.resources | default dict) }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/muster}
            - {name: settings, mountPath: /var/lib/muster/muster.yaml, subPath: muster.yaml, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.api.tlsSecret }}
            - {name: tls, mountPath: /etc/muster-tls, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          persistentVolumeClaim:
            claimName: {{ .Values.state.existingClaim | default (include "muster.name" .) | quote }}
        - name: settings
          configMap: {name: {{ include "muster.name" . }}}
        - name: tmp
          emptyDir: {}
        {{- with .Values.api.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}

{{- $name := include "tephra.name" . }}
{{- $alone := include "tephra.alone" . }}
{{- $secrets := include "tephra.secrets" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tephra.metadata" . | nindent 2 }}
spec:
  {{- if $alone }}
  replicas: {{ min 1 .Values.replicas }}
  strategy: {type: Recreate}
  {{- else }}
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- end }}
  selector:
    matchLabels: {{- include "tephra.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "tephra.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080" }}
      annotations: {{- merge (dict) .Values.podAnnotations $scrape | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service named tephra would otherwise fill the environment with TEPHRA_* variables.
      enableServiceLinks: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . }}
        {{- end }}
      {{- end }}
      containers:
        - name: tephra
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion | include "tephra.plain" }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "tephra.args" . | nindent 12 }}
          env: {{- include "tephra.env" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 11251}
            - {name: web, containerPort: 8484}
          # /healthz stays green through an outage of the log or the API server, which no restart would mend.
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: conf, mountPath: /etc/tephra/conf, readOnly: true}
            - {name: data, mountPath: /var/lib/tephra}
            - {name: scratch, mountPath: /tmp}
            {{- range $volume, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $volume }}, mountPath: /etc/tephra/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - name: conf
          configMap: {name: {{ .Values.existingConfigMap | default $name }}}
        - name: data
          {{- if eq .Values.log.type "sqlite" }}
          persistentVolumeClaim: {claimName: {{ .Values.log.sqlite.existingClaim | default $name }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: scratch
          emptyDir: {}
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 288}  # 0440
        {{- end }}
        {{- end }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "tephra.selector" . | nindent 20 }}
        {{- end }}

{{- define "tephra.args" -}}
- run
- --scheduler-conf=/etc/tephra/conf/{{ .Values.schedulerConfKey }}
{{- range .Values.schedulerNames }}
- --scheduler-name={{ . }}
{{- end }}
{{- if .Values.shadow }}
- --shadow
{{- else }}
- --leader-elect
- --leader-elect-resource-name={{ .Values.lease.name }}
- --leader-elect-resource-namespace={{ include "tephra.leaseNamespace" . }}
{{- end }}
- --retain-for={{ include "tephra.plain" .Values.log.retainFor }}
- --retain-bytes={{ include "tephra.plain" .Values.log.retainBytes }}
{{- if and (eq .Values.log.type "nats") .Values.log.nats.fallback }}
- --log-fallback=/var/lib/tephra/fallback.db
{{- end }}
- --enable-metrics
- --enable-healthz
{{- if .Values.web.tokenSecret }}
- --listen=:8484
- --token-file=/etc/tephra/web/token
{{- else }}
- --listen=127.0.0.1:8484
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* Not flags, so that a command run with `kubectl exec` reaches the same log. */}}
{{- define "tephra.env" -}}
{{- $nats := .Values.log.nats -}}
- {name: XDG_CACHE_HOME, value: /tmp/cache}
- name: TEPHRA_LOG
{{- if eq .Values.log.type "sqlite" }}
  value: /var/lib/tephra/tephra.db
{{- else }}
{{- if $nats.urlSecret }}
  valueFrom:
    secretKeyRef: {name: {{ quote $nats.urlSecret }}, key: url}
{{- else if contains "@" $nats.url }}
{{- fail "log.nats.url holds a login, which anyone who reads the pod would see; use log.nats.urlSecret" }}
{{- else if not (regexMatch "^(nats|tls)://[^/]+/[^/]+$" $nats.url) }}
{{- fail "write log.nats.url as nats://host:port/CLUSTER or tls://host:port/CLUSTER" }}
{{- else }}
  value: {{ quote $nats.url }}
{{- end }}
{{- if $nats.credentialsSecret }}
- {name: TEPHRA_NATS_CREDENTIALS, value: /etc/tephra/nats-credentials/nats.creds}
{{- end }}
{{- if $nats.caSecret }}
- {name: TEPHRA_NATS_CA, value: /etc/tephra/nats-ca/ca.crt}
{{- end }}
{{- if $nats.certificateSecret }}
- {name: TEPHRA_NATS_CERTIFICATE, value: /etc/tephra/nats-certificate/tls.crt}
- {name: TEPHRA_NATS_KEY, value: /etc/tephra/nats-certificate/tls.key}
{{- end }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

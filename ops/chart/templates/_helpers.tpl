{{- define "tephra.name" -}}
{{ ternary .Release.Name (printf "%s-tephra" .Release.Name) (contains "tephra" .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* For what has no namespace, so that releases in two namespaces do not collide. */}}
{{- define "tephra.clusterName" -}}
{{ include "tephra.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "tephra.selector" -}}
app.kubernetes.io/name: tephra
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tephra.labels" -}}
{{ include "tephra.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "tephra.metadata" -}}
name: {{ include "tephra.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "tephra.labels" . | nindent 2 }}
{{- end }}

{{- define "tephra.leaseNamespace" -}}
{{ .Values.lease.namespace | default .Release.Namespace }}
{{- end }}

{{/* Not empty if two pods must never run at once: shadows hold no election, and a file has one machine. */}}
{{- define "tephra.alone" -}}
{{ if or .Values.shadow (eq .Values.log.type "sqlite") }}true{{ end }}
{{- end }}

{{/* The Secrets to mount, each under /etc/tephra/<key>. */}}
{{- define "tephra.secrets" -}}
web: {{ .Values.web.tokenSecret | quote }}
{{- if eq .Values.log.type "nats" }}
nats-credentials: {{ .Values.log.nats.credentialsSecret | quote }}
nats-ca: {{ .Values.log.nats.caSecret | quote }}
nats-certificate: {{ .Values.log.nats.certificateSecret | quote }}
{{- end }}
{{- end }}

{{/* Helm reads a large number as a float, and would write it with an exponent. */}}
{{- define "tephra.plain" -}}
{{ if kindIs "string" . }}{{ . }}{{ else }}{{ int64 . }}{{ end }}
{{- end }}

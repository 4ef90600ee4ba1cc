{{- if not .Values.existingConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tephra.metadata" . | nindent 2 }}
data:
  {{ .Values.schedulerConfKey }}: {{- toYaml .Values.schedulerConf | nindent 4 }}
{{- end }}

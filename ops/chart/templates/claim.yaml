{{- if and (eq .Values.log.type "sqlite") (not .Values.log.sqlite.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "tephra.metadata" . | nindent 2 }}
  annotations:
    # After a roll-back the log is the evidence, so it outlasts the release.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.log.sqlite.storageClass }}
  storageClassName: {{ . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.log.sqlite.size }}}
{{- end }}

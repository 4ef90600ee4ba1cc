apiVersion: v1
kind: Service
metadata: {{- include "tephra.metadata" . | nindent 2 }}
spec:
  # Metrics matter most while the replicas are not ready.
  publishNotReadyAddresses: true
  selector: {{- include "tephra.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    {{- if .Values.web.tokenSecret }}
    - {name: web, port: 8484, targetPort: web}
    {{- end }}

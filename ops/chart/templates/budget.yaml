{{- if and (not (include "tephra.alone" .)) (gt (int .Values.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "tephra.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # Through a log outage no replica is ready, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tephra.selector" . | nindent 6 }}
{{- end }}

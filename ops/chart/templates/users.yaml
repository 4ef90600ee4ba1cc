{{- if .Values.rbac.usersReadPodGroups }}
# A waiting job's reason is on its PodGroup, which Kubernetes' own roles do not cover.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tephra.clusterName" . }}.podgroup-reader
  labels:
    {{- include "tephra.labels" . | nindent 4 }}
    {{- range list "view" "edit" "admin" }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
rules:
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, list, watch]}
{{- end }}

# Tephra beside Volcano: it may only read the cluster, follows Volcano's own configuration, and needs no NATS.
shadow: true
existingConfigMap: volcano-scheduler-configmap
log:
  type: sqlite
rbac:
  usersReadPodGroups: false
priorityClassName: ""

apiVersion: v2
name: tephra
description: A Kubernetes batch scheduler that can answer for everything it does
type: application
version: 0.1.0
appVersion: 0.1.0

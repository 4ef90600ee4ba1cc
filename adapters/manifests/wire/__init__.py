"""The fields of Kubernetes' JSON that we read, and no others: what is not declared is never decoded."""

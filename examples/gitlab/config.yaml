# Which GitLab to use, and how to sign in to it. These values suit the simulator that `make dev` starts.
# For a real GitLab, change the token and both baseURLs.
apiVersion: v1
kind: Secret
metadata:
  name: gitlab-credentials
  namespace: default
stringData:
  # The simulator's administrator. A real access token needs the scope `api`, and does not belong in version control.
  token: glpat-simulated-admin
---
# For namespaced runners, whose API groups have ".m." in them. This config serves only its own namespace, and may read
# Secrets only there. A ClusterProviderConfig has the same spec and serves every namespace.
apiVersion: gitlab.m.crossplane.io/v1beta1
kind: ProviderConfig
metadata:
  name: gitlab
  namespace: default
spec:
  # Left out, this is https://gitlab.com.
  baseURL: http://127.0.0.1:8929
  credentials:
    source: Secret
    secretRef:
      name: gitlab-credentials
      namespace: default
      key: token
---
# For cluster-scoped runners, whose API groups have no ".m.".
apiVersion: gitlab.crossplane.io/v1beta1
kind: ProviderConfig
metadata:
  name: gitlab
spec:
  baseURL: http://127.0.0.1:8929
  credentials:
    source: Secret
    secretRef:
      name: gitlab-credentials
      namespace: default
      key: token

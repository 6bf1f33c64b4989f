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
  # A private certificate authority, as PEM. For one in a Secret, write secretKeyRef instead.
  # caBundle:
  #   configMapKeyRef: {name: gitlab-ca, namespace: default, key: ca.crt}
  #
  # Left out, the provider's own HTTPS_PROXY, HTTP_PROXY and NO_PROXY apply.
  # proxy:
  #   url: http://proxy.example.com:3128
  #   noProxy: [internal.example.com, 10.0.0.0/8]
  #   credentialsSecretRef: {name: proxy, namespace: default, key: login} # Holds user:password.
  #
  # GitLab's own rate limit is always followed. This leaves some of it for the credential's other uses.
  # maxRequestsPerMinute: 300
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

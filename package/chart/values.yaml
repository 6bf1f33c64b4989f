image:
  # The host and path that hold claim-controller and runner-controller. `make push` sets it to where it pushes them.
  registry: ""
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# Such as [{name: registry-login}].
imagePullSecrets: []

gitlab:
  # crossplane.io for the package provider-gitlab, and longeron.dev for provider-gitlab-runners.
  apiDomain: crossplane.io
  # The agent's image, for fleets whose template gives none. Empty means the one that this version pins.
  runnerImage: ""
  # Takes GitLab's job events on port 8081 of the Service longeron-gitlab-webhook, so that autoscaled pods start sooner.
  webhook:
    enabled: false

github:
  # The agent's image, for fleets whose template gives none. Empty means GitHub's, with the tag latest.
  runnerImage: ""
  # For fleets that name no credential. Whoever may create a fleet can use it.
  defaultCredential:
    # A Secret in the release's namespace, with the same keys as a fleet's own. It is read at start.
    secretName: ""
    # It serves only fleets whose configUrl is this address or lies below it.
    url: https://github.com

# Label and annotation keys that are not copied from a claim to what it makes; `*` is a wildcard. A list replaces the
# default one, which has Argo CD's, Flux's, Helm's and kubectl's keys. Empty means the default.
trackingKeys: []

# Serves only these namespaces, with a Role in each, and installs nothing cluster-scoped but the CRDs. It needs
# claimController.enabled: false. Empty means the whole cluster.
namespaces: []

# Serves ClaimOffers, and binds their claims.
claimController:
  enabled: true
  # One replica leads, and the others wait to take over.
  replicas: 1
  # A Deployment for each share, such as [{name: a, namespaces: [a]}, {name: rest, namespaces: ["!a"]}]. A share can
  # also have a selector. Empty means one Deployment for everything.
  shares: []
  # More flags, such as [--debug].
  args: []
  # More environment variables, as in a container's spec.
  env: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 512Mi}

# Keeps fleets, and composes XRunnerPools. With claimController, it also offers the RunnerPool claim.
runnerController:
  enabled: true
  # One replica leads, and the others wait to take over.
  replicas: 1
  # A Deployment for each share, such as [{name: a, namespaces: [a]}, {name: rest, namespaces: ["!a"]}]. A share can
  # also have a selector. Empty means one Deployment for everything.
  shares: []
  # More flags, such as [--debug].
  args: []
  # More environment variables, as in a container's spec.
  env: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 512Mi}

rbac:
  # Lets those with the built-in roles admin and edit make RunnerPools and fleets, and those with view see them.
  aggregateToDefaultRoles: true
  # Lets Crossplane compose fleets.
  aggregateToCrossplane: true

# Refuses to delete a claim, an XRunnerPool or a fleet that has lost its finalizer, as after `kubectl replace`.
admissionPolicies: true

monitoring:
  # These two need the Prometheus Operator's CRDs. Its Prometheus may select them by `labels`.
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    # Includes the alerts about providers. One of them fires unless Prometheus scrapes a provider.
    providers: true
    labels: {}
  # A ConfigMap with a Grafana dashboard, labelled for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# Lets only the metrics port of the controllers' pods be reached, and the webhook's if that is enabled.
networkPolicy:
  enabled: false
  # Who may reach the metrics, as in a NetworkPolicy's `from`. Empty means anyone.
  metricsFrom: []
  # A NetworkPolicy's egress rules. They must allow DNS, the API server and your CI servers. Empty means no limit.
  egress: []

# Keeps a drain from evicting a controller's leader and its standby together.
podDisruptionBudget:
  enabled: true

# The rest goes for both controllers' pods.
podAnnotations: {}
podLabels: {}
# The images run as 2000:2000 unless this says otherwise.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []

# Health checks for every Longeron kind. Merge this key into Argo CD's ConfigMap argocd-cm.
#
# The first pattern also matches the other kinds of crossplane-contrib/provider-gitlab, which the check reads correctly too.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
  labels:
    app.kubernetes.io/part-of: argocd
data:
  resource.customizations: |
    "*gitlab.*crossplane.io/*": &longeron
      health.lua: |
        local status = obj.status or {}
        local conditions = {}
        for _, condition in ipairs(status.conditions or {}) do
          conditions[condition.type] = condition
        end
        local function is(type, value)
          return conditions[type] ~= nil and conditions[type].status == value
        end
        local function health(name, type)
          return {status = name, message = conditions[type].message or conditions[type].reason}
        end

        if obj.kind == "ProviderConfigUsage" then
          return {status = "Healthy"}
        elseif status.observedGeneration ~= nil and status.observedGeneration ~= obj.metadata.generation then
          return {status = "Progressing", message = "The latest change has not been reconciled yet"}
        elseif is("Synced", "False") and conditions.Synced.reason == "ReconcilePaused" then
          return health("Suspended", "Synced")
        elseif is("Stalled", "True") then
          return health("Degraded", "Stalled")
        elseif is("Synced", "False") then
          -- The controller retries, and the cause may be only that another object has yet to be applied.
          return health(is("Ready", "True") and "Degraded" or "Progressing", "Synced")
        elseif is("Reconciling", "True") then
          return health("Progressing", "Reconciling")
        elseif is("Ready", "True") then
          return health("Healthy", "Ready")
        elseif conditions.Ready ~= nil then
          return health("Progressing", "Ready")
        elseif obj.kind == "ProviderConfig" or obj.kind == "ClusterProviderConfig" then
          -- The Go provider's configs have no conditions.
          return {status = "Healthy"}
        end
        return {status = "Progressing", message = "It has not been reconciled yet"}
    "*.longeron.dev/*": *longeron

# In the namespace `payments`, two pods run the jobs of teams/payments/api.
apiVersion: platform.example.org/v1alpha1
kind: TeamCI
metadata:
  name: api
spec:
  project: api
  agents: 2

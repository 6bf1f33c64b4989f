# In the namespace `payments`, this is a runner for teams/payments/api, tagged `payments` and `large`.
# Its token appears in the Secret `build-runner`.
apiVersion: platform.example.org/v1alpha1
kind: TeamRunner
metadata:
  name: build
spec:
  project: api
  size: large

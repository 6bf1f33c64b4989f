# One pod for each job that says `runs-on: linux`. It needs the chart, and this Secret:
#   kubectl create secret generic github --from-file=github_token=path/to/token
apiVersion: runners.longeron.dev/v1alpha1
kind: AutoscalingRunnerSet
metadata:
  name: linux
spec:
  maxRunners: 20
  github:
    configUrl: http://127.0.0.1:8930/acme # A stand-in. Write yours, such as https://github.com/acme.
    credentialsSecretRef: {name: github}
  template:
    spec:
      containers:
        - name: runner
          resources:
            requests: {cpu: 100m, memory: 256Mi}

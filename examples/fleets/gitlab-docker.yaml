# Docker builds with a daemon of your own choice, a cache in S3, and spare pods during office hours.
# It needs the Runner `build`, and this Secret:
#   kubectl create secret generic s3access --from-literal=accesskey=ID --from-literal=secretkey=KEY
apiVersion: runners.longeron.dev/v1alpha1
kind: AutoscalingRunnerSet
metadata:
  name: docker
spec:
  maxRunners: 20
  schedules:
    - days: [Monday, Tuesday, Wednesday, Thursday, Friday]
      start: "08:00"
      end: "18:00"
      timeZone: Europe/Berlin
      minRunners: 2
  docker: true
  gitlab:
    runnerRef: {scope: Project, name: build}
    cacheSecretRef: {name: s3access}
    config: |
      [[runners]]
      [runners.cache]
      Type = "s3"
      s3 = {ServerAddress = "s3.example.com", BucketName = "ci-cache"}

      # The alias makes this service replace the default daemon.
      [[runners.kubernetes.services]]
      name = "registry.example.com/docker:28-dind"
      alias = "docker"
      command = ["--registry-mirror=https://mirror.example.com", "--mtu=1400"]

{{/*
A controller's Deployments: one for each share, or one for everything.
Takes a dict of root, name, values (its own section) and args (its own flags).
*/}}
{{- define "longeron.deployments" -}}
{{- range $share := .values.shares | default (list (dict "name" "")) }}
---
{{ include "longeron.deployment" (dict "root" $.root "name" $.name "values" $.values "args" $.args "share" $share) }}
{{- if $.root.Values.podDisruptionBudget.enabled }}
---
# It lets one pod go at a time, so it never blocks a drain, even with one replica.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: longeron-{{ $.name }}{{ with $share.name }}-{{ . }}{{ end }}
  namespace: {{ $.root.Release.Namespace | quote }}
  labels: {{- include "longeron.labels" $.root | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ $.name }}
      app.kubernetes.io/part-of: longeron
      {{- with $share.name }}
      longeron.dev/share: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* One of those Deployments. The dict also has share. */}}
{{- define "longeron.deployment" -}}
{{- $values := .root.Values }}
{{- $registry := required "set image.registry to where `make push` put the images" $values.image.registry }}
{{- $args := prepend .args "--leader-election" }}
{{- with .share.namespaces | default $values.namespaces }}
{{- $args = append $args (print "--namespaces=" (join "," .)) }}
{{- end }}
{{- with .share.selector }}
{{- $args = append $args (print "--selector=" .) }}
{{- end }}
{{- with $values.trackingKeys }}
{{- $args = append $args (print "--tracking-keys=" (join "," .)) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: longeron-{{ .name }}{{ with .share.name }}-{{ . }}{{ end }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: {{ .name }}
    {{- include "longeron.labels" .root | nindent 4 }}
spec:
  replicas: {{ .values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .name }}
      app.kubernetes.io/part-of: longeron
      {{- with .share.name }}
      longeron.dev/share: {{ quote . }}
      {{- end }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ .name }}
        {{- include "longeron.labels" .root | nindent 8 }}
        {{- with .share.name }}
        longeron.dev/share: {{ quote . }}
        {{- end }}
        {{- with $values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: longeron-{{ .name }}
      {{- with $values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: controller
          image: "{{ $registry }}/{{ .name }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args: {{- concat $args .values.args | toYaml | nindent 12 }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- with .values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with .values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: corestage
  labels: {app.kubernetes.io/component: front}
spec:
  selector:
    matchLabels: &labels {app.kubernetes.io/name: corestage, app.kubernetes.io/component: front}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: corestage
          args:
            - serve
            - --preset=starter
            - --host=0.0.0.0
            - --remote=whisper=corestage-whisper:50051
            - --remote=piper=corestage-piper:50051
            - --remote=piper-vocoder=corestage-piper-vocoder:50051
            - --remote=chat=corestage-chat:50051
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          # Not /health: with one stage down, the pipelines without it still work.
          startupProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe: &answers
            httpGet: {path: /, port: http}
            timeoutSeconds: 5
          livenessProbe: *answers
---
apiVersion: v1
kind: Service
metadata: {name: corestage}
spec:
  selector: {app.kubernetes.io/name: corestage, app.kubernetes.io/component: front}
  ports:
    - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
    - {name: http, port: 8000}

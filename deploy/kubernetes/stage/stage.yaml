# Any stage. Each folder of ../stages gives it a name.
apiVersion: apps/v1
kind: Deployment
metadata: {name: corestage}
spec:
  selector:
    matchLabels: &labels {app.kubernetes.io/name: corestage}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: corestage
          args: [stage, $(STAGE), --preset=starter, --listen=0.0.0.0:50051]
          env:
            - name: STAGE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['app.kubernetes.io/component']"}}
          ports:
            - {name: grpc, containerPort: 50051}
          resources:  # equal, and in whole CPUs: the static CPU manager then gives exclusive cores
            requests: &size {cpu: 2, memory: 2Gi}
            limits: *size
          startupProbe:  # it downloads its model first
            grpc: {port: 50051}
            periodSeconds: 5
            failureThreshold: 720
          readinessProbe: &answers
            grpc: {port: 50051}
            timeoutSeconds: 10
          livenessProbe: *answers
---
apiVersion: v1
kind: Service
metadata: {name: corestage}
spec:
  clusterIP: None  # so that the name gives every pod's address
  selector: {app.kubernetes.io/name: corestage}
  ports:
    - {name: grpc, port: 50051}

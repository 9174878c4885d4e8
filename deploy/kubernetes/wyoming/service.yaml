apiVersion: v1
kind: Service
metadata: {name: corestage-wyoming}
spec:
  selector: {app.kubernetes.io/name: corestage, app.kubernetes.io/component: front}
  ports:
    - {name: wyoming, port: 10300}

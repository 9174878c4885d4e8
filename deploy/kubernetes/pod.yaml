# What every pod has.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      shareProcessNamespace: true  # as process 1, a stage that is still loading would ignore SIGTERM
      terminationGracePeriodSeconds: 45  # the sleep, drain_seconds, and a margin
      volumes:
        - {name: data, emptyDir: {}}
      containers:
        - name: corestage
          image: corestage
          env:
            - {name: CORESTAGE_LOG_FORMAT, value: json}
            - name: CORESTAGE_API_KEY
              valueFrom: {secretKeyRef: {name: corestage, key: api-key}}
            - name: HF_TOKEN
              valueFrom: {secretKeyRef: {name: corestage, key: hf-token, optional: true}}
            - name: HF_ENDPOINT
              valueFrom: {secretKeyRef: {name: corestage, key: hf-endpoint, optional: true}}
          volumeMounts:
            - {name: data, mountPath: /data}
          lifecycle:
            preStop: {sleep: {seconds: 10}}  # while its address leaves DNS and the Services
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}

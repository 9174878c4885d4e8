# Wyoming, for Home Assistant. It takes no key, so it has a Service of its own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [service.yaml]
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/component=front}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: corestage}
      spec:
        template:
          spec:
            containers:
              - name: corestage
                env: [{name: CORESTAGE_WYOMING_PORT, value: "10300"}]
                ports: [{name: wyoming, containerPort: 10300}]

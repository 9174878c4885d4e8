apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../stage]
nameSuffix: -whisper
labels:
  - pairs: {app.kubernetes.io/component: whisper}
    includeSelectors: true

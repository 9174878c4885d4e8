apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../stage]
nameSuffix: -piper
labels:
  - pairs: {app.kubernetes.io/component: piper}
    includeSelectors: true

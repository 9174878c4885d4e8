apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../stage]
nameSuffix: -chat
labels:
  - pairs: {app.kubernetes.io/component: chat}
    includeSelectors: true

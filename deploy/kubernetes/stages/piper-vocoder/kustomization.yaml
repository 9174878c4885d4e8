apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../stage]
nameSuffix: -piper-vocoder
labels:
  - pairs: {app.kubernetes.io/component: piper-vocoder}
    includeSelectors: true

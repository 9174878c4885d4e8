# The starter preset. See docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - front.yaml
  - stages/whisper
  - stages/piper
  - stages/piper-vocoder
  - stages/chat
  - autoscaler.yaml
components: []  # [wyoming] adds a port for Home Assistant
images:
  - name: corestage
    newName: corestage  # your registry's copy
    newTag: speech
patches:
  - path: pod.yaml
    target: {kind: Deployment}

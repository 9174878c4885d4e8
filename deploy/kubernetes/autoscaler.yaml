# An example. It needs the front's /metrics offered as external metrics, as prometheus-adapter does.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: corestage-whisper}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: corestage-whisper}
  minReplicas: 1
  maxReplicas: 8
  metrics:
    - type: External
      external:
        metric: {name: corestage_stage_queued_requests, selector: {matchLabels: {stage: whisper}}}
        target: {type: AverageValue, averageValue: 1}
    - type: External  # or it would scale down as soon as the queue was gone
      external:
        metric: {name: corestage_stage_active_requests, selector: {matchLabels: {stage: whisper}}}
        target: {type: AverageValue, averageValue: 8}

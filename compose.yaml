# One profile runs at a time: `docker compose up`, or `docker compose --profile quality up`.
# Everything shares CPUs 0 and 1. On a bigger host, see "More cores" in docs/deploying.md.
name: corestage

x-container: &container
  build: {context: ., target: speech}
  pull_policy: build
  init: true
  restart: unless-stopped
  stop_grace_period: 35s  # longer than drain_seconds
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  cpuset: 0-1
  cpu_shares: 4096  # thread priorities do not reach from one container to another
  volumes: ["data:/data", "turns:/run/corestage"]
  environment:
    CORESTAGE_API_KEY: ${CORESTAGE_API_KEY:-}
    CORESTAGE_LOG_FORMAT: ${CORESTAGE_LOG_FORMAT:-json}
    CORESTAGE_SHARED_CORES: /run/corestage/cores
    HF_ENDPOINT: ${HF_ENDPOINT:-https://huggingface.co}
    HF_TOKEN: ${HF_TOKEN:-}
  healthcheck:
    test: [CMD, corestage, health, --server=127.0.0.1:50051]
    interval: 60s
    timeout: 30s
    start_period: 1h  # the first start downloads the models
    start_interval: 10s

x-front: &front
  <<: *container
  ports:
    - ${CORESTAGE_BIND:-127.0.0.1}:50051:50051
    - ${CORESTAGE_BIND:-127.0.0.1}:8000:8000

# It listens on all of its container's interfaces, and needs a key once CORESTAGE_BIND is set.
x-keyless: &keyless --${CORESTAGE_BIND:+no-}allow-keyless

x-rendering: &rendering
  cpu_shares: 2
  shm_size: 2gb

x-renderer: &renderer
  <<: [*rendering, *container]
  build: {context: ., target: diffusion}

x-engine: &engine
  init: true
  restart: unless-stopped
  cpuset: 0-1
  cpu_shares: 4096
  shm_size: 2gb
  cap_add: [SYS_NICE]  # for their NUMA calls
  volumes: ["engines:/models"]
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8000/health"]
    interval: 60s
    timeout: 60s
    start_period: 2h
    start_interval: 10s

x-engine-environment: &engine-environment
  DO_NOT_TRACK: "1"
  GLOO_SOCKET_IFNAME: lo
  HF_ENDPOINT: ${HF_ENDPOINT:-https://huggingface.co}
  HF_HOME: /models
  HF_HUB_DISABLE_TELEMETRY: "1"
  HF_TOKEN: ${HF_TOKEN:-}

x-profiles:
  - &starter {profiles: [starter]}
  - &quality {profiles: [quality]}
  - &studio {profiles: [studio]}
  - &vllm {profiles: [vllm], configs: [vllm.toml]}
  - &sglang {profiles: [sglang], configs: [sglang.toml]}

services:
  # Small enough for any machine.
  starter:
    <<: [*front, *starter]
    depends_on: [starter-whisper, starter-piper, starter-piper-vocoder, starter-chat]
    command:
      - serve
      - --preset=starter
      - --host=0.0.0.0
      - *keyless
      - --remote=whisper=starter-whisper:50051
      - --remote=piper=starter-piper:50051
      - --remote=piper-vocoder=starter-piper-vocoder:50051
      - --remote=chat=starter-chat:50051
  starter-whisper:
    <<: [*container, *starter]
    command: [stage, whisper, --preset=starter, --listen=0.0.0.0:50051, --allow-keyless]
  starter-piper:
    <<: [*container, *starter]
    command: [stage, piper, --preset=starter, --listen=0.0.0.0:50051, --allow-keyless]
  starter-piper-vocoder:
    <<: [*container, *starter]
    command: [stage, piper-vocoder, --preset=starter, --listen=0.0.0.0:50051, --allow-keyless]
  starter-chat:
    <<: [*container, *starter]
    command: [stage, chat, --preset=starter, --listen=0.0.0.0:50051, --allow-keyless]

  # Larger models.
  quality:
    <<: [*front, *quality]
    depends_on: [quality-whisper, quality-talker, quality-vocoder, quality-chat]
    command:
      - serve
      - --preset=quality
      - --host=0.0.0.0
      - *keyless
      - --remote=whisper=quality-whisper:50051
      - --remote=talker=quality-talker:50051
      - --remote=vocoder=quality-vocoder:50051
      - --remote=chat=quality-chat:50051
  quality-whisper:
    <<: [*container, *quality]
    command: [stage, whisper, --preset=quality, --listen=0.0.0.0:50051, --allow-keyless]
  quality-talker:
    <<: [*container, *quality]
    command: [stage, talker, --preset=quality, --listen=0.0.0.0:50051, --allow-keyless]
  quality-vocoder:
    <<: [*container, *quality]
    command: [stage, vocoder, --preset=quality, --listen=0.0.0.0:50051, --allow-keyless]
  quality-chat:
    <<: [*container, *quality]
    command: [stage, chat, --preset=quality, --listen=0.0.0.0:50051, --allow-keyless]

  # Those, and pictures.
  studio:
    <<: [*front, *studio]
    depends_on: [studio-whisper, studio-talker, studio-vocoder, studio-chat, studio-pictures]
    command:
      - serve
      - --preset=studio
      - --host=0.0.0.0
      - *keyless
      - --remote=whisper=studio-whisper:50051
      - --remote=talker=studio-talker:50051
      - --remote=vocoder=studio-vocoder:50051
      - --remote=chat=studio-chat:50051
      - --remote=pictures=studio-pictures:50051
  studio-whisper:
    <<: [*container, *studio]
    command: [stage, whisper, --preset=studio, --listen=0.0.0.0:50051, --allow-keyless]
  studio-talker:
    <<: [*container, *studio]
    command: [stage, talker, --preset=studio, --listen=0.0.0.0:50051, --allow-keyless]
  studio-vocoder:
    <<: [*container, *studio]
    command: [stage, vocoder, --preset=studio, --listen=0.0.0.0:50051, --allow-keyless]
  studio-chat:
    <<: [*container, *studio]
    command: [stage, chat, --preset=studio, --listen=0.0.0.0:50051, --allow-keyless]
  studio-pictures:
    <<: [*renderer, *studio]
    command: [stage, pictures, --preset=studio, --listen=0.0.0.0:50051, --allow-keyless]

  # The starter's speech, and chat on vLLM's own image.
  vllm:
    <<: [*front, *vllm]
    depends_on: [vllm-whisper, vllm-piper, vllm-piper-vocoder, vllm-chat]
    command:
      - serve
      - --config=/vllm.toml
      - --host=0.0.0.0
      - *keyless
      - --remote=whisper=vllm-whisper:50051
      - --remote=piper=vllm-piper:50051
      - --remote=piper-vocoder=vllm-piper-vocoder:50051
      - --remote=chat=vllm-chat:50051
  vllm-whisper:
    <<: [*container, *vllm]
    command: [stage, whisper, --config=/vllm.toml, --listen=0.0.0.0:50051, --allow-keyless]
  vllm-piper:
    <<: [*container, *vllm]
    command: [stage, piper, --config=/vllm.toml, --listen=0.0.0.0:50051, --allow-keyless]
  vllm-piper-vocoder:
    <<: [*container, *vllm]
    command: [stage, piper-vocoder, --config=/vllm.toml, --listen=0.0.0.0:50051, --allow-keyless]
  vllm-chat:
    <<: [*container, *vllm]
    command: [stage, chat, --config=/vllm.toml, --listen=0.0.0.0:50051, --allow-keyless]
    depends_on: {vllm-engine: {condition: service_healthy}}
  vllm-engine:
    <<: *engine
    profiles: [vllm]
    image: ${VLLM_IMAGE:-vllm/vllm-openai-cpu:v0.32.0}
    command: [HuggingFaceTB/SmolLM2-135M-Instruct, --port=8000, --kv-cache-memory-bytes=1G]
    environment:
      <<: *engine-environment
      VLLM_CPU_NUM_OF_RESERVED_CPU: "0"
      VLLM_HOST_IP: 127.0.0.1
      VLLM_NO_USAGE_STATS: "1"

  # Pictures on SGLang's own image.
  sglang:
    <<: [*front, *sglang]
    depends_on: [sglang-pictures]
    command:
      - serve
      - --config=/sglang.toml
      - --host=0.0.0.0
      - *keyless
      - --remote=pictures=sglang-pictures:50051
  sglang-pictures:
    <<: [*container, *sglang]
    command: [stage, pictures, --config=/sglang.toml, --listen=0.0.0.0:50051, --allow-keyless]
    depends_on: {sglang-engine: {condition: service_healthy}}
  sglang-engine:
    <<: [*rendering, *engine]
    profiles: [sglang]
    image: ${SGLANG_IMAGE:-lmsysorg/sglang:v1.0.1-xeon}
    command:
      - sglang
      - serve
      - --model-path=black-forest-labs/FLUX.2-klein-4B
      - --host=0.0.0.0
      - --port=8000
      - --sleep-on-idle
      - --log-level=error  # its other levels print prompts
    environment:
      <<: *engine-environment
      SGLANG_HOST_IP: 127.0.0.1

configs:
  vllm.toml: {file: deploy/vllm.toml}
  sglang.toml: {file: deploy/sglang.toml}

volumes:
  data:  # models, what is derived from them, and jobs
  turns:  # the files by which stages that share cores give way to each other
  engines:

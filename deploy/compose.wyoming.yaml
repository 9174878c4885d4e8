# Adds Wyoming, for Home Assistant: docker compose -f compose.yaml -f deploy/compose.wyoming.yaml up
# Wyoming takes no key, so it has an address of its own. See "Compose" in docs/deploying.md.
x-wyoming: &wyoming
  environment: {CORESTAGE_WYOMING_PORT: "10300"}
  ports: ["${CORESTAGE_WYOMING_BIND:-127.0.0.1}:10300:10300"]

services:
  starter: *wyoming
  quality: *wyoming
  studio: *wyoming
  vllm: *wyoming

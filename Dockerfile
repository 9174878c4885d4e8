# The default target has no torch. `--target diffusion` adds its CPU build.
FROM python:3.12-slim-bookworm AS base

FROM base AS build
RUN apt-get update && apt-get install --yes --no-install-recommends build-essential
WORKDIR /src
COPY . .
RUN make install VENV=/opt/corestage EDITABLE=

FROM build AS build-diffusion
RUN make install-diffusion VENV=/opt/corestage EDITABLE=

FROM base AS runtime
# A new volume takes its owner from the folder that it is mounted on.
RUN groupadd --gid 10001 corestage && useradd --uid 10001 --gid 10001 --home-dir /data corestage \
    && install --directory --owner corestage --group corestage /data /run/corestage
ENV PATH=/opt/corestage/bin:$PATH HOME=/data
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["corestage"]

FROM runtime AS diffusion
COPY --from=build-diffusion /opt/corestage /opt/corestage

FROM runtime AS speech
COPY --from=build /opt/corestage /opt/corestage

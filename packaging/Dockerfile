# Images made of the release's .deb packages, whose folder is the build context:
#
#   scripts/package
#   docker build -f packaging/Dockerfile --target cpu -t engine:cpu build-release/packages
#   docker build -f packaging/Dockerfile --target cuda -t engine:cuda build-release/packages

FROM debian:bookworm-slim AS cpu
COPY engine-core_*.deb engine-plugin-cpu_*.deb /tmp/packages/
RUN apt-get update \
  && apt-get install --yes --no-install-recommends /tmp/packages/*.deb ca-certificates libcurl4 libssl3 libedit2 \
  && rm -r /tmp/packages /var/lib/apt/lists/*
RUN useradd --create-home engine && install -d -o engine -g engine /home/engine/.cache
USER engine
ENTRYPOINT ["engine"]

# NVIDIA's own wheels. CUDA 12.9 is the one release that reaches from Volta to Blackwell.
FROM debian:bookworm-slim AS nvidia
RUN apt-get update && apt-get install --yes --no-install-recommends python3-pip
RUN pip install --no-deps --no-cache-dir --target /wheels \
    'nvidia-cuda-nvrtc-cu12==12.9.*' 'nvidia-cublas-cu12==12.9.*' 'nvidia-curand-cu12==10.3.10.*' \
  && mkdir -p /cuda/lib64 && rm -f /wheels/nvidia/*/lib/*.alt.so.* && mv /wheels/nvidia/*/lib/*.so.* /cuda/lib64/ \
  && find /wheels -iname 'license*' -type f -exec cat {} + >/cuda/LICENSE

# The driver comes from the host: docker run --gpus all
FROM cpu AS cuda
USER root
COPY --from=nvidia /cuda /usr/local/cuda
COPY engine-plugin-cuda_*.deb /tmp/packages/
RUN dpkg --install /tmp/packages/*.deb && rm -r /tmp/packages
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER engine

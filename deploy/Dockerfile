# From the top of the checkout: docker build --file deploy/Dockerfile --tag floorcast .
# This stage has a compiler, since Faust has no wheel for Arm.
FROM python:3.11.14-bookworm AS build
ENV PATH=/opt/floorcast/bin:$PATH PIP_NO_CACHE_DIR=1
# Python's own pip is too old for PyTorch's index.
RUN python -m venv --upgrade-deps /opt/floorcast

# PyPI's own build has CUDA: --build-arg TORCH_INDEX=https://pypi.org/simple
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --index-url "$TORCH_INDEX" torch

# More packages, such as s3fs for a model store in S3.
ARG PACKAGES=
COPY . /source
RUN pip install /source $PACKAGES


FROM python:3.11.14-slim-bookworm
# A new volume takes its owner from the folder that it is mounted on.
RUN groupadd --gid 10001 floorcast && useradd --uid 10001 --gid 10001 floorcast \
    && install --directory --owner floorcast --group floorcast /data
# LightGBM needs the system's OpenMP library.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/floorcast /opt/floorcast
# PyTorch's CUDA build brings Triton, which compiles C at its first use. Python's headers are here.
RUN if /opt/floorcast/bin/pip show --quiet triton; then \
        apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev \
        && rm -rf /var/lib/apt/lists/*; \
    fi
COPY --chown=floorcast deploy/entrypoint.sh /opt/entrypoint.sh

ENV PATH=/opt/floorcast/bin:$PATH
ENV FLOORCAST_HOST=0.0.0.0
ENV FLOORCAST_MODEL=/data/model
ENV FLOORCAST_STATE=/data/state
ENV TOKEN_FILE=/data/token
ENV BOARD_TOKEN_FILE=/data/board-token
# Triton and Numba would keep compiled code under the home folder, which this user lacks.
ENV TRITON_CACHE_DIR=/tmp/triton
ENV NUMBA_CACHE_DIR=/tmp/numba

USER 10001:10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["sh", "/opt/entrypoint.sh"]
CMD ["--help"]

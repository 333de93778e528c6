# The sandbox where the host's own Python cannot be used: macOS, or a remote daemon.
# The base needs Python 3.11 to 3.13, with pip.
ARG BASE
FROM ${BASE}
ENV PIP_BREAK_SYSTEM_PACKAGES=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
RUN python3 -m pip install numpy scipy "gymnasium>=1.3" pygame-ce imageio-ffmpeg control cvxpy scikit-learn
# uv knows where PyTorch's small CPU build is. Where that cannot be reached, take the default one.
RUN python3 -m pip install uv \
    && python3 -m uv pip install --system --break-system-packages --no-cache --torch-backend cpu torch \
    || python3 -m pip install torch
# Box2D has no wheel for arm64 Linux, so there it is compiled.
ARG BOX2D
RUN test -z "$BOX2D" || python3 -m pip install --only-binary :all: box2d \
    || (apt-get update && apt-get install -y --no-install-recommends g++ swig \
        && python3 -m pip install box2d-py)
# MuJoCo draws by OSMesa, which needs no display.
ARG MUJOCO
RUN test -z "$MUJOCO" || (python3 -m pip install "gymnasium[mujoco]" \
    && apt-get update && apt-get install -y --no-install-recommends libosmesa6)
COPY task.txt /tmp/task.txt
RUN python3 -m pip install -r /tmp/task.txt

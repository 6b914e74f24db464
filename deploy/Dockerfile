# A worker image for Dataflow or Flink. docs/scaling-out.md has the command, whose context is a folder with the
# workers' wheel.
#
# PYTHON and BEAM must be the launcher's versions, or workers refuse the job. So they have no defaults.
ARG PYTHON
ARG BEAM
FROM apache/beam_python${PYTHON}_sdk:${BEAM}

# The wheel asks for no TensorFlow. It holds the image libraries at the launcher's versions, to write the same bytes.
COPY imgshard-*.whl /tmp/imgshard/
RUN pip install --no-cache-dir /tmp/imgshard/*.whl && rm -rf /tmp/imgshard

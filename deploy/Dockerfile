# A worker image for Dataflow or Flink. From the top of the checkout:
#
#   docker build --file deploy/Dockerfile --tag imgshard-worker .
#
# Its Python and Beam must be the launcher's.
ARG PYTHON=3.11
ARG BEAM=2.77.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM}

COPY pyproject.toml README.md LICENSE requirements.lock /tmp/imgshard/
COPY pipeline /tmp/imgshard/pipeline
COPY transforms /tmp/imgshard/transforms

# Workers never import TensorFlow. The image libraries are locked, so that they write the bytes that a local run does.
RUN cd /tmp/imgshard \
    && grep -E '^(boto3|chardet|cykooz-resizer|google-crc32c|ijson|imagecodecs|pillow|pillow-heif|simplejpeg|tifffile)==' \
       requirements.lock > worker.txt \
    && pip install --no-cache-dir --requirement worker.txt \
    && pip install --no-cache-dir --no-deps . \
    && rm -rf /tmp/imgshard

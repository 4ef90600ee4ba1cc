# From the checkout's root: docker build --file ops/Dockerfile --tag tephra:0.1.0 .
# This file has not been built by a container engine; docs/operations.md says what was tried instead.

FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ops/constraints.txt ./
COPY events events
COPY projections projections
COPY adapters adapters
COPY daemon daemon
RUN python -m venv /opt/tephra && /opt/tephra/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
COPY --from=build /opt/tephra /opt/tephra
# Any user may write the default log here: Volcano's chart runs as 1000, and OpenShift picks a user itself.
RUN install --directory --mode 1777 /var/lib/tephra
ENV PATH=/opt/tephra/bin:$PATH XDG_CACHE_HOME=/tmp/cache
USER 65532:65532
WORKDIR /var/lib/tephra
ENTRYPOINT ["tephra"]
CMD ["--help"]

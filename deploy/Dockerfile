# From the root of the checkout: docker build -f deploy/Dockerfile -t tickonce-app:1 .
FROM python:3.13-slim AS build
COPY pyproject.toml README.md LICENSE /checkout/
COPY src /checkout/src
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir "/checkout[postgres,web]"

FROM python:3.13-slim
RUN apt-get update && apt-get install -y --no-install-recommends tini && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/venv /opt/venv
ENV PATH="/opt/venv/bin:$PATH" PYTHONUNBUFFERED=1
WORKDIR /app
COPY deploy/app.py ./
USER 10001:10001
# tini passes SIGTERM on to the worker, and collects any process that a job has left without a parent.
ENTRYPOINT ["tini", "--", "tickonce"]
CMD ["run", "app:scheduler", "--health", "0.0.0.0:8080", "--metrics"]

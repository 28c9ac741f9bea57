# From the repository's root: docker build -f deploy/Dockerfile -t steadrun:0.1.0 .
# One image serves as the server, the Ray head and the Ray workers.
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/steadrun \
    && /opt/steadrun/bin/pip install --no-cache-dir --constraint /source/constraints.txt \
        '/source[postgres,server,mcp]'

FROM python:3.11-slim-bookworm
RUN useradd --uid 1000 --create-home steadrun \
    && install -d -o steadrun /app \
    # Ray asks the cloud's metadata service where it runs, unless HOME holds this file.
    && echo '{}' > /home/steadrun/ray_bootstrap_config.yaml \
    # KubeRay starts Ray from a login shell, which resets PATH.
    && ln -s /opt/steadrun/bin/ray /usr/local/bin/ray
COPY --from=build /opt/steadrun /opt/steadrun
ENV PATH=/opt/steadrun/bin:$PATH \
    RAY_USAGE_STATS_ENABLED=0
USER 1000
# The sandbox of authored tools, which would otherwise be built on first use.
RUN python -m steadrun.authored.interpreter
WORKDIR /app
# Replace this with your own agents, and install what their tools import.
COPY --chown=steadrun examples/support_agent.py agent.py
EXPOSE 8000
CMD ["steadrun", "serve", "--agent", "agent.py", "--host", "0.0.0.0"]

# From the root of the repository: docker build -f deploy/Dockerfile -t cohortwatch:0.1.0 .
FROM python:3.11 AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY docs/runbook.md docs/runbook.md
COPY operators operators
COPY streams streams
RUN python -m venv /opt/cohortwatch && /opt/cohortwatch/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
COPY --from=build /opt/cohortwatch /opt/cohortwatch
ENV PATH=/opt/cohortwatch/bin:$PATH PYTHONUNBUFFERED=1 HOME=/tmp
USER 10001:10001
WORKDIR /tmp
EXPOSE 8470
ENTRYPOINT ["cohortwatch"]
CMD ["--help"]

FROM python:3.11-slim
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml constraints.txt README.md /source/
COPY aq_pipeline /source/aq_pipeline
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[cluster,s3]'
RUN useradd --create-home --uid 1000 aq
USER aq

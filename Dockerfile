FROM python:3.11-slim

# For torch.compile.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[pipeline,serve]" && rm -rf /src

# Mount your folder at /project. Downloads stay in it, and any user may run the image.
ENV HOME=/project/.home USER=f5bench DVC_SITE_CACHE_DIR=/tmp/dvc
WORKDIR /project
CMD ["f5bench", "--help"]

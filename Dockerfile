# The worker, the gateway and every command but `train` and `evaluate`, which need the train extra.
FROM python:3.11-slim AS build
RUN python -m venv --without-pip /opt/learnstream
COPY pyproject.toml README.md LICENSE /source/
COPY learnstream /source/learnstream
RUN pip --python /opt/learnstream/bin/python install --no-cache-dir /source

FROM python:3.11-slim
COPY --from=build /opt/learnstream /opt/learnstream
ENV PATH=/opt/learnstream/bin:$PATH PYTHONUNBUFFERED=1
# The kernels are compiled now, for any processor, so that no container compiles at its start.
ENV NUMBA_CACHE_DIR=/opt/kernels NUMBA_CPU_NAME=generic
RUN python -m learnstream.web.precompile && chmod -R a+rX /opt/kernels
RUN useradd --uid 10001 --home-dir /data --create-home learnstream \
    && ln -s "$(python -c 'import learnstream.web.demo as demo; print(demo.BUNDLE)')" /opt/demo-bundle
USER 10001
WORKDIR /data
ENTRYPOINT ["learnstream"]
CMD ["--help"]

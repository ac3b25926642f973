# The idpr image with one controller in it. The build's context is the controller's folder.
ARG BASE=idpr
FROM $BASE
COPY --chown=10001:10001 controller.json weights-*.safetensors /opt/controller/
ENV IDPR_CONTROLLER=/opt/controller

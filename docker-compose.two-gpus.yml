# A whole GPU for each worker: docker compose -f docker-compose.yml -f docker-compose.two-gpus.yml up
services:
  fast:
    command: [--config, /etc/vllm/fast.yaml]

  slow:
    command: [--config, /etc/vllm/slow.yaml]
    depends_on: !reset {}
    deploy:
      resources:
        reservations:
          devices: !override [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]

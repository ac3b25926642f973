# The jobs are `gateway` (live traffic), `owner` (batches, where it is apart), `fast` and `slow`.
groups:
  - name: idpr-traffic
    rules:
      - record: idpr:requests:rate5m
        expr: >-
          sum(rate(idpr_requests_total[5m]))
          + (sum(rate(idpr_failed_requests_total[5m])) or vector(0))
      - record: idpr:slow_calls:ratio_rate5m
        expr: sum(rate(idpr_slow_calls_total[5m])) / idpr:requests:rate5m
      - record: route:idpr_request_duration_seconds:p99_rate5m
        expr: >-
          histogram_quantile(0.99,
            sum by (route, le) (rate(idpr_request_duration_seconds_bucket[5m])))

  - name: idpr-savings
    rules:
      - record: idpr:tokens_saved:ratio_rate1h
        expr: >-
          1 - sum(rate(idpr_generated_tokens_total[1h]))
          / (sum(rate(idpr_always_slow_tokens_total[1h])) > 0)
      - record: idpr:live_tokens_saved:ratio_rate1h
        expr: >-
          1 - sum(rate(idpr_generated_tokens_total{purpose!="batch"}[1h]))
          / (sum(rate(idpr_always_slow_tokens_total[1h])) > 0)

  - name: idpr-drift
    rules:
      # The requests that a controller routed.
      - record: route_reason:idpr_gated_requests:increase6h
        expr: >-
          sum by (route, reason) (
            increase(idpr_requests_total{reason!~"forced|passthrough|shadow|no_controller"}[6h]))
      - record: idpr:gated_slow_calls:ratio_rate6h
        expr: >-
          sum(route_reason:idpr_gated_requests:increase6h{route="slow"})
          / sum(route_reason:idpr_gated_requests:increase6h)
      - record: idpr:unfamiliar_questions:ratio_rate6h
        expr: >-
          (sum(route_reason:idpr_gated_requests:increase6h{reason="unfamiliar"}) or vector(0))
          / sum(route_reason:idpr_gated_requests:increase6h)
      # A gateway that has made no audit has NaN for its estimate, and is left out.
      - record: bound:idpr_audit_disagreement_ratio:avg
        expr: >-
          avg by (bound) (idpr_audit_disagreement_ratio
            and on (instance) idpr_audit_disagreement_ratio{bound="estimate"} >= 0)

  - name: idpr-load
    rules:
      # What waits for a worker: in the gateways' queues, and in vLLM's own.
      - record: idpr:waiting_requests:sum
        labels: {worker: fast}
        expr: >-
          sum(idpr_stage_queued_requests{stage!="slow"} or vllm:num_requests_waiting{job="fast"})
      - record: idpr:waiting_requests:sum
        labels: {worker: slow}
        expr: >-
          sum(idpr_stage_queued_requests{stage="slow"} or vllm:num_requests_waiting{job="slow"})
      # How many gateways the busiest stage would fill.
      - record: idpr:full_gateways:max
        expr: >-
          max(sum by (stage) (
            (idpr_stage_running_requests{job="gateway"} + idpr_stage_queued_requests)
            / idpr_stage_slots))

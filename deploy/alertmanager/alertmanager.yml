# Add your pager, chat or ticket system to each receiver, and a route and a receiver for each owner.
# Until then, alerts show only in Alertmanager's own interface.
route:
  receiver: platform-pager
  routes:
    - matchers: [service="cohortwatch"]
      receiver: platform-pager # so that a page for an owner without a route still wakes somebody
      # Leaving out the cohort, metric and version makes one notification of one incident.
      group_by: [alertname, monitor, owner]
      group_wait: 30s
      group_interval: 5m
      repeat_interval: 24h
      routes:
        - matchers: [severity="ticket"]
          receiver: tickets
          repeat_interval: 96h
        - matchers: [scope="pipeline"]
          receiver: platform-pager
          group_by: [alertname] # dead workers take all their monitors with them
          repeat_interval: 4h
        - matchers: [owner="claims-review"]
          receiver: claims-review-pager

receivers:
  - name: platform-pager
  - name: tickets
  - name: claims-review-pager
    # webhook_configs:
    #   - url: https://pager.example/hooks/claims-review

inhibit_rules:
  # A monitor that is down or behind says nothing about the present.
  - source_matchers: [service="cohortwatch", scope="pipeline"]
    target_matchers: [service="cohortwatch", scope=~"model|feed"]
    equal: [monitor]
  # A broken feed puts in doubt the findings that lean on the labels which are there...
  - source_matchers: [service="cohortwatch", scope="feed"]
    target_matchers: [service="cohortwatch", certainty="suspected"]
    equal: [monitor]
  # ...and those that assume something of the rest. One confirmed in the worst case still pages.
  - source_matchers: [service="cohortwatch", scope="feed"]
    target_matchers: [service="cohortwatch", missing_labels=~"default|at_random"]
    equal: [monitor]

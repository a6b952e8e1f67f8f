clusters:
  - name: east
    nodes: [{name: h100, count: 2, resources: {gpu: "H100:8"}}]
queues:
  - {name: research, policy: easy_backfill, order: large_first}

# Every corruption at every severity, and their mean error. Use --model and --dataset for your own.
experiments:
  - name: corruptions
    datasets: [{name: modelnet40, limit: 200}]
    models: [pointnet]
    attacks:
      - {label: occlusion 1, name: corruption, kind: occlusion, severity: 1}
      - {label: occlusion 2, name: corruption, kind: occlusion, severity: 2}
      - {label: occlusion 3, name: corruption, kind: occlusion, severity: 3}
      - {label: occlusion 4, name: corruption, kind: occlusion, severity: 4}
      - {label: occlusion 5, name: corruption, kind: occlusion, severity: 5}
      - {label: density 1, name: corruption, kind: density, severity: 1}
      - {label: density 2, name: corruption, kind: density, severity: 2}
      - {label: density 3, name: corruption, kind: density, severity: 3}
      - {label: density 4, name: corruption, kind: density, severity: 4}
      - {label: density 5, name: corruption, kind: density, severity: 5}
      - {label: dropout 1, name: corruption, kind: dropout, severity: 1}
      - {label: dropout 2, name: corruption, kind: dropout, severity: 2}
      - {label: dropout 3, name: corruption, kind: dropout, severity: 3}
      - {label: dropout 4, name: corruption, kind: dropout, severity: 4}
      - {label: dropout 5, name: corruption, kind: dropout, severity: 5}
      - {label: jitter 1, name: corruption, kind: jitter, severity: 1}
      - {label: jitter 2, name: corruption, kind: jitter, severity: 2}
      - {label: jitter 3, name: corruption, kind: jitter, severity: 3}
      - {label: jitter 4, name: corruption, kind: jitter, severity: 4}
      - {label: jitter 5, name: corruption, kind: jitter, severity: 5}
      - {label: outliers 1, name: corruption, kind: outliers, severity: 1}
      - {label: outliers 2, name: corruption, kind: outliers, severity: 2}
      - {label: outliers 3, name: corruption, kind: outliers, severity: 3}
      - {label: outliers 4, name: corruption, kind: outliers, severity: 4}
      - {label: outliers 5, name: corruption, kind: outliers, severity: 5}
      - {label: clutter 1, name: corruption, kind: clutter, severity: 1}
      - {label: clutter 2, name: corruption, kind: clutter, severity: 2}
      - {label: clutter 3, name: corruption, kind: clutter, severity: 3}
      - {label: clutter 4, name: corruption, kind: clutter, severity: 4}
      - {label: clutter 5, name: corruption, kind: clutter, severity: 5}
      - {label: scale 1, name: corruption, kind: scale, severity: 1}
      - {label: scale 2, name: corruption, kind: scale, severity: 2}
      - {label: scale 3, name: corruption, kind: scale, severity: 3}
      - {label: scale 4, name: corruption, kind: scale, severity: 4}
      - {label: scale 5, name: corruption, kind: scale, severity: 5}

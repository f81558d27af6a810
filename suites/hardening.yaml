# What each training scheme buys. The first run trains six PointNets, for about 70 minutes on one core.
experiments:
  - name: adversarial
    title: PointNet before and after adversarial training
    datasets: [{name: modelnet40, limit: 100}]
    models:
      - pointnet
      - label: hardened
        name: pointnet
        scheme: {name: adversarial, attack: {name: pgd, points: 24, radius: 0.1, steps: 2}}
        training: {fine_tune: true, epochs: 4, learning_rate: 0.0005, half_from: 0.92, full_from: 0.97}
    attacks: [frontier]
    threat: {radius: 0.1}

  - name: schemes
    title: Training schemes on 11 classes of ModelNet40
    datasets: [{name: modelnet40, classes: modelnet11, limit: 200}]
    models:
      - &model
        label: standard
        name: pointnet
        feature_transform: false
        training: {epochs: 14, points: 512, half_from: 0.9, full_from: 0.97}
      - {<<: *model, label: random rotations, scheme: {name: standard, angle: 180}}
      - {<<: *model, label: metasets, scheme: {name: metasets, tasks: 2}}
      - {<<: *model, label: manifold, scheme: {name: manifold, tasks: 2}}
      - {<<: *model, label: manifold without memory, scheme: {name: manifold, tasks: 2, memory: 0}}
    attacks:
      - {label: rotation, name: rotation, angle: 45}
      - {label: outliers, name: corruption, kind: outliers}
      - {label: clutter, name: corruption, kind: clutter}

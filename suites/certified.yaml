# Certified accuracy beside attacked accuracy. The first run fine-tunes PointNet on small groups of points.
experiments:
  - name: certified
    title: A vote over 64 groups
    datasets: [{name: modelnet40, limit: 200}]
    models:
      - name: pointnet
        label: pointnet for groups
        training:
          fine_tune: true
          epochs: 60
          points: 24
          point_dropout: 0.6
          half_from: 0
          full_from: 0
          batch_size: 256
          learning_rate: 0.002
    attacks: [{name: frontier, searches: 1}]
    threat: {mode: add, points: 10}
    defenses: [partition_vote]

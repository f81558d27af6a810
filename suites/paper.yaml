# Kim, Hua, Nguyen and Yeung, "Minimal Adversarial Examples for Deep Learning on 3D Point Clouds", ICCV 2021:
# its twelve tables, and Figures 2 and 4. Everything under `published` is copied from the paper.
# An entry marked &name is defined where it is first used, and *name repeats it.
# Cells that appear in several tables are attacked once.
seed: 0
experiments:
  - name: table1a
    title: "Table 1(a): point perturbation on PointNet, ModelNet40"
    datasets: [&modelnet {name: modelnet40, label: ModelNet40}]
    models: [&pointnet {name: pointnet, label: PointNet}]
    attacks: &perturbations
      # The paper gives no settings for its baselines. Xiang's own 10 x 500 steps cost ten times as much.
      - {label: Xiang, name: xiang, rounds: 5, steps: 100}
      - {label: Sinks, name: sinks}
      - {label: Sticks, name: sticks}
      - {label: Wicker random, name: wicker, rank: random}
      - {label: Wicker critical, name: wicker}
      - {label: Zheng critical, name: saliency, rank: critical}
      - {label: Zheng low, name: saliency, rank: low}
      - {label: Zheng high, name: saliency}
      - &move {label: Minimal move, name: minimal, keep: last}
    published:
      <<: &attack-table
        source: &paper Kim et al., ICCV 2021
        columns: [success_percent, chamfer_sq, hausdorff_sq, points]
      figures:
        Xiang: [85.9, 1.77e-4, 2.38e-2, 967]
        Sinks: [88.3, 7.65e-3, 1.92e-1, 1024]
        Sticks: [83.7, 4.93e-3, 1.49e-1, 210]
        Wicker random: [55.56, 7.47e-4, 2.49e-3, 413]
        Wicker critical: [18.99, 1.15e-4, 9.39e-3, 50]
        Zheng critical: [63.15, 5.72e-4, 2.50e-3, 303]
        Zheng low: [55.97, 6.47e-4, 2.50e-3, 358]
        Zheng high: [58.39, 7.52e-4, 2.48e-3, 424]
        Minimal move: &modelnet-move [89.38, 1.55e-4, 1.88e-2, 36]

  - name: table1b
    title: "Table 1(b): point addition on PointNet, ModelNet40"
    datasets: [*modelnet]
    models: [*pointnet]
    attacks: &additions
      - {label: Xiang, name: xiang, rounds: 5, steps: 100, mode: add, points: 200}
      - {label: Wicker random, name: wicker, rank: random, mode: add, points: 200}
      - {label: Wicker critical, name: wicker, mode: add, points: 200}
      - {label: Zheng critical, name: saliency, rank: critical, mode: add, points: 200}
      - {label: Zheng low, name: saliency, rank: low, mode: add, points: 200}
      - {label: Zheng high, name: saliency, mode: add, points: 200}
      - &add {label: Minimal add, name: minimal, keep: last, mode: add}
    published:
      <<: *attack-table
      figures:
        Xiang: [73.59, 7.98e-3, 5.46e-2, 200]
        Wicker random: [43.90, 2.16e-4, 2.49e-3, 121]
        Wicker critical: [47.64, 2.05e-4, 2.50e-3, 118]
        Zheng critical: [45.13, 2.13e-4, 2.49e-3, 118]
        Zheng low: [60.96, 1.64e-4, 2.50e-3, 89]
        Zheng high: [41.06, 2.27e-4, 2.49e-3, 128]
        Minimal add: &modelnet-add [89.01, 1.53e-4, 1.98e-2, 38]

  - name: table2a
    title: "Table 2(a): point perturbation on PointNet, ScanObjectNN"
    datasets: [&scans {name: scanobjectnn, variant: OBJ_BG, label: OBJ_BG}]
    models: [*pointnet]
    attacks: *perturbations
    published:
      <<: *attack-table
      figures:
        Xiang: [81.32, 1.13e-4, 1.74e-2, 959]
        Sinks: [78.7, 1.37e-3, 9.81e-2, 1023]
        Sticks: [87.5, 5.18e-3, 1.67e-1, 210]
        Wicker random: [63.72, 6.10e-4, 2.50e-3, 340]
        Wicker critical: [47.99, 1.99e-4, 2.69e-2, 70]
        Zheng critical: [66.9, 4.69e-4, 2.50e-3, 265]
        Zheng low: [63.81, 5.49e-4, 2.50e-3, 306]
        Zheng high: [66.82, 6.16e-4, 2.47e-3, 350]
        Minimal move: &scans-move [91.72, 1.12e-4, 1.15e-2, 34]

  - name: table2b
    title: "Table 2(b): point addition on PointNet, ScanObjectNN"
    datasets: [*scans]
    models: [*pointnet]
    attacks: *additions
    published:
      <<: *attack-table
      figures:
        Xiang: [69.26, 6.07e-3, 4.71e-2, 200]
        Wicker random: [60.05, 1.77e-4, 2.50e-3, 97]
        Wicker critical: [33.33, 1.31e-4, 1.84e-2, 50]
        Zheng critical: [59.63, 1.79e-4, 2.49e-3, 97]
        Zheng low: [60.96, 1.64e-4, 2.50e-3, 90]
        Zheng high: [57.87, 1.87e-4, 2.50e-3, 103]
        Minimal add: &scans-add [90.44, 1.08e-4, 1.10e-2, 38]

  - name: table3
    title: "Table 3: starting points, for perturbation"
    datasets: &both [*modelnet, *scans]
    models: [*pointnet]
    attacks: &starts
      - {label: Critical points, name: minimal, keep: last, start: critical}
      - {label: All points, name: minimal, keep: last, start: all}
      - {label: Random points, name: minimal, keep: last}
    published:
      <<: *attack-table
      figures:
        OBJ_BG:
          Critical points: [88.04, 9.53e-4, 8.28e-3, 29]
          All points: [91.12, 1.15e-4, 8.71e-3, 60]
          Random points: [90.16, 1.09e-4, 9.88e-3, 37]

  - name: table4
    title: "Table 4: five architectures (the paper has perturbation only)"
    datasets: *both
    models:
      - *pointnet
      - &pointnet2 {name: pointnet2, label: PointNet++}
      - {name: dgcnn, label: DGCNN}
      - {name: spidercnn, label: SpiderCNN}
      - {name: pointasnl, label: PointASNL}
    attacks: [*move, *add]
    published:
      <<: *attack-table
      figures:
        Minimal move:
          ModelNet40:
            PointNet: *modelnet-move
            PointNet++: [88.76, 5.10e-4, 3.55e-2, 59]
            DGCNN: [62.16, 7.78e-4, 3.54e-2, 107]
            SpiderCNN: [89.92, 4.71e-4, 4.16e-2, 57]
            PointASNL: [72.16, 2.21e-4, 2.03e-2, 45]
          OBJ_BG:
            PointNet: *scans-move
            PointNet++: [94.05, 2.81e-4, 2.06e-2, 50]
            DGCNN: [66.46, 6.80e-4, 2.94e-2, 103]
            SpiderCNN: [86.27, 3.23e-4, 2.18e-2, 57]
            PointASNL: [55.88, 2.07e-4, 1.30e-2, 47]

  - name: table5
    title: "Table 5: the loss without one of its terms"
    datasets: *both
    models: [*pointnet]
    attacks:
      - {label: Move without sparsity, name: minimal, keep: last, sparsity_weight: 0}
      - {label: Move without distance, name: minimal, keep: last, distance_weight: 0}
      - {label: Add without sparsity, name: minimal, keep: last, mode: add, sparsity_weight: 0}
      - {label: Add without distance, name: minimal, keep: last, mode: add, distance_weight: 0}
    published:
      <<: *attack-table
      figures:
        ModelNet40:
          Move without sparsity: [99.67, 2.06e-3, 4.58e-2, 536]
          Move without distance: [98.53, 9.03e-4, 3.61e-1, 6]
          Add without sparsity: [98.62, 8.46e-4, 4.75e-2, 986]
          Add without distance: [99.03, 1.19e-3, 4.22e-1, 6]
        OBJ_BG:
          Move without sparsity: [99.29, 1.72e-3, 3.55e-2, 542]
          Move without distance: [97.16, 6.59e-4, 3.22e-1, 7]
          Add without sparsity: [98.81, 6.73e-4, 3.44e-2, 983]
          Add without distance: [98.81, 7.32e-4, 3.45e-1, 6]

  - name: table6
    title: "Table 6: Chamfer or Hausdorff distance in the loss"
    datasets: *both
    models: [*pointnet]
    attacks:
      - {label: Move with Chamfer, name: minimal, keep: last, distance: chamfer}
      - {label: Move with Hausdorff, name: minimal, keep: last}
      - {label: Add with Chamfer, name: minimal, keep: last, mode: add, distance: chamfer}
      - {label: Add with Hausdorff, name: minimal, keep: last, mode: add}
    published:
      <<: *attack-table
      figures:
        ModelNet40:
          Move with Chamfer: [98.35, 2.94e-4, 9.03e-2, 42]
          Move with Hausdorff: *modelnet-move
          Add with Chamfer: [97.71, 3.36e-4, 1.09e-1, 34]
          Add with Hausdorff: *modelnet-add
        OBJ_BG:
          Move with Chamfer: [96.69, 1.89e-4, 6.51e-2, 42]
          Move with Hausdorff: *scans-move
          Add with Chamfer: [97.87, 1.99e-4, 7.27e-2, 37]
          Add with Hausdorff: *scans-add

  - name: table7
    title: "Table 7: starting points, for addition"
    datasets: *both
    models: [*pointnet]
    attacks: *starts
    threat: {mode: add}
    published:
      <<: *attack-table
      figures:
        OBJ_BG:
          Critical points: [90.07, 1.06e-4, 1.03e-2, 30]
          All points: [92.67, 1.22e-4, 1.16e-2, 65]
          Random points: *scans-add

  - name: table8
    title: "Table 8: every variant of ScanObjectNN"
    datasets:
      - *scans
      - &t25 {name: scanobjectnn, variant: PB_T25, label: PB_T25}
      - &t25r {name: scanobjectnn, variant: PB_T25_R, label: PB_T25_R}
      - &t50r {name: scanobjectnn, variant: PB_T50_R, label: PB_T50_R}
      - &t50rs {name: scanobjectnn, variant: PB_T50_RS, label: PB_T50_RS}
    models: [*pointnet]
    attacks: [*move, *add]
    published:
      <<: *attack-table
      figures:
        Minimal move:
          OBJ_BG: *scans-move
          PB_T25: [94.04, 9.74e-4, 1.12e-2, 33]
          PB_T25_R: [91.09, 9.53e-5, 1.02e-2, 31]
          PB_T50_R: [90.58, 8.59e-5, 9.61e-3, 30]
          PB_T50_RS: [91.92, 7.68e-5, 8.77e-3, 27]
        Minimal add:
          OBJ_BG: *scans-add
          PB_T25: [93.62, 1.13e-4, 1.26e-2, 36]
          PB_T25_R: [92.13, 9.06e-5, 9.76e-3, 34]
          PB_T50_R: [92.29, 8.18e-5, 9.24e-3, 32]
          PB_T50_RS: [92.43, 7.51e-5, 8.73e-3, 30]

  - name: table9-move
    title: "Table 9: defenses against perturbation"
    show: defenses
    datasets: *both
    models: [*pointnet]
    attacks: *perturbations
    defenses: &defenses
      - none
      - {label: Outlier, name: sor, preset: liu}
      - {label: Salient, name: salient}
      - {label: DUP-Net, name: dupnet}
    adaptive: false  # the paper's attacks ignore the defense
    published:
      <<: &defense-table {source: *paper, columns: [defense_success_percent]}
      figures:
        ModelNet40:
          Xiang: {Outlier: 85.32, Salient: 80.77, DUP-Net: 78.92}
          Sinks: {Outlier: 18.60, Salient: 12.30, DUP-Net: 36.85}
          Sticks: {Outlier: 23.00, Salient: 15.40, DUP-Net: 39.81}
          Wicker random: {Outlier: 84.58, Salient: 78.41, DUP-Net: 69.82}
          Wicker critical: {Outlier: 72.71, Salient: 64.49, DUP-Net: 53.25}
          Zheng critical: {Outlier: 88.65, Salient: 88.00, DUP-Net: 73.08}
          Zheng low: {Outlier: 88.66, Salient: 85.86, DUP-Net: 71.7}
          Zheng high: {Outlier: 77.16, Salient: 72.06, DUP-Net: 64.17}
          Minimal move: &modelnet-move-undone {Outlier: 95.55, Salient: 95.4, DUP-Net: 82.21}
        OBJ_BG:
          Xiang: {Outlier: 86.29, Salient: 81.14, DUP-Net: 80.48}
          Sinks: {Outlier: 50.40, Salient: 25.80, DUP-Net: 31.83}
          Sticks: {Outlier: 26.50, Salient: 13.70, DUP-Net: 49.72}
          Wicker random: {Outlier: 86.59, Salient: 86.21, DUP-Net: 74.61}
          Wicker critical: {Outlier: 74.47, Salient: 68.79, DUP-Net: 65.95}
          Zheng critical: {Outlier: 89.75, Salient: 91.52, DUP-Net: 78.44}
          Zheng low: {Outlier: 88.68, Salient: 92.83, DUP-Net: 75.84}
          Zheng high: {Outlier: 84.81, Salient: 80.74, DUP-Net: 76.66}
          Minimal move: &scans-move-undone {Outlier: 94.32, Salient: 96.64, DUP-Net: 83.64}

  - name: table9-add
    title: "Table 9: defenses against addition"
    show: defenses
    datasets: *both
    models: [*pointnet]
    attacks: *additions
    defenses: *defenses
    adaptive: false
    published:
      <<: *defense-table
      figures:
        ModelNet40:
          Xiang: {Outlier: 93.21, Salient: 96.05, DUP-Net: 87.31}
          Wicker random: {Outlier: 77.67, Salient: 87.25, DUP-Net: 68.87}
          Wicker critical: {Outlier: 80.52, Salient: 87.95, DUP-Net: 70.31}
          Zheng critical: {Outlier: 80.10, Salient: 88.83, DUP-Net: 69.5}
          Zheng low: {Outlier: 82.95, Salient: 87.48, DUP-Net: 68.76}
          Zheng high: {Outlier: 70.65, Salient: 84.52, DUP-Net: 66.74}
          Minimal add: &modelnet-add-undone {Outlier: 94.21, Salient: 96.31, DUP-Net: 82.28}
        OBJ_BG:
          Xiang: {Outlier: 92.28, Salient: 89.82, DUP-Net: 84.79}
          Wicker random: {Outlier: 82.17, Salient: 91.47, DUP-Net: 75.39}
          Wicker critical: {Outlier: 87.24, Salient: 90.53, DUP-Net: 77.36}
          Zheng critical: {Outlier: 84.50, Salient: 92.64, DUP-Net: 76.74}
          Zheng low: {Outlier: 87.55, Salient: 92.08, DUP-Net: 75.09}
          Zheng high: {Outlier: 82.33, Salient: 88.35, DUP-Net: 76.30}
          Minimal add: &scans-add-undone {Outlier: 93.12, Salient: 96.56, DUP-Net: 83.54}

  - name: table10
    title: "Table 10: defenses against the minimal attack, on every dataset"
    show: defenses
    datasets: [*modelnet, *scans, *t25, *t25r, *t50r, *t50rs]
    models: [*pointnet]
    attacks: [*move, *add]
    defenses: *defenses
    adaptive: false
    published:
      - <<: &success-table {source: *paper, columns: [success_percent]}
        figures:
          none:
            Minimal move:
              {ModelNet40: 89.38, OBJ_BG: 91.72, PB_T25: 94.04, PB_T25_R: 91.09, PB_T50_R: 90.58, PB_T50_RS: 91.92}
            Minimal add:
              {ModelNet40: 89.01, OBJ_BG: 90.44, PB_T25: 93.62, PB_T25_R: 92.13, PB_T50_R: 92.29, PB_T50_RS: 92.43}
      - <<: *defense-table
        figures:
          Minimal move:
            ModelNet40: *modelnet-move-undone
            OBJ_BG: *scans-move-undone
            PB_T25: {Outlier: 91.83, Salient: 93.72, DUP-Net: 81.73}
            PB_T25_R: {Outlier: 91.00, Salient: 93.81, DUP-Net: 81.98}
            PB_T50_R: {Outlier: 90.35, Salient: 93.49, DUP-Net: 79.47}
            PB_T50_RS: {Outlier: 89.13, Salient: 93.35, DUP-Net: 81.27}
          Minimal add:
            ModelNet40: *modelnet-add-undone
            OBJ_BG: *scans-add-undone
            PB_T25: {Outlier: 90.34, Salient: 94.24, DUP-Net: 82.59}
            PB_T25_R: {Outlier: 89.31, Salient: 94.34, DUP-Net: 81.64}
            PB_T50_R: {Outlier: 88.68, Salient: 93.50, DUP-Net: 80.0}
            PB_T50_RS: {Outlier: 87.79, Salient: 93.50, DUP-Net: 81.52}

  - name: table11
    title: "Table 11: transfer between networks"
    datasets: *both
    models: [*pointnet, *pointnet2]
    transfer_to: [*pointnet, *pointnet2]
    attacks: [*move, *add]
    published:
      <<: *success-table
      figures:
        PointNet to PointNet++:
          ModelNet40: {Minimal move: 7.68, Minimal add: 6.49}
          OBJ_BG: {Minimal move: 25.75, Minimal add: 25.11}
        PointNet++ to PointNet:
          ModelNet40: {Minimal move: 25.66, Minimal add: 22.34}
          OBJ_BG: {Minimal move: 19.55, Minimal add: 20.94}

  - name: table12
    title: "Table 12: point removal"
    datasets: *both
    models: [*pointnet]
    attacks:
      - {label: Wicker random, name: wicker, rank: random, mode: drop}
      - {label: Wicker critical, name: wicker, mode: drop}
      - {label: Zheng critical, name: saliency, rank: critical, mode: drop, points: 400, stop_early: false}
      - {label: Zheng low, name: saliency, rank: low, mode: drop, points: 400, stop_early: false}
      - {label: Zheng high, name: saliency, mode: drop, points: 400, stop_early: false}
      - *move
      - *add
    published:
      <<: *attack-table
      figures:
        ModelNet40:
          Wicker random: [7.05, 9.89e-4, 3.99e-2, 85]
          Wicker critical: [95.05, 152e-4, 8.82e-2, 107]
          Zheng critical: [59.82, 113e-4, 18.70e-2, 400]
          Zheng low: [4.16, 62.90e-4, 11.40e-2, 400]
          Zheng high: [82.11, 91.30e-4, 15.70e-2, 400]
          Minimal move: *modelnet-move
          Minimal add: *modelnet-add
        OBJ_BG:
          Wicker random: [4.96, 9.05e-4, 2.02e-2, 23]
          Wicker critical: [71.87, 119e-4, 11.40e-2, 320]
          Zheng critical: [43.50, 118e-4, 21e-2, 400]
          Zheng low: [2.60, 74e-4, 13.90e-2, 400]
          Zheng high: [77.78, 101e-4, 18.40e-2, 400]
          Minimal move: *scans-move
          Minimal add: *scans-add

  - name: figure2a
    title: "Figure 2(a): success against the number of points moved, ModelNet40"
    show: success_curve
    datasets: [*modelnet]
    models: [*pointnet]
    attacks: *perturbations

  - name: figure2b
    title: "Figure 2(b): success against the number of points moved, ScanObjectNN"
    show: success_curve
    datasets: [*scans]
    models: [*pointnet]
    attacks: *perturbations

  - name: figure4
    title: "Figure 4: the chosen points and PointNet's critical points"
    show: critical_overlap
    datasets: *both
    models: [*pointnet]
    attacks: [*move, *add]
    published:
      source: the text of Kim et al., ICCV 2021, as round figures for the whole plot
      columns: [critical_percent, near_critical_percent]
      figures:
        Minimal move: {ModelNet40: [50, 80], OBJ_BG: [50, 80]}

  - name: keep-best
    title: "Not in the paper: the minimal attack, keeping its best successful iterate"
    datasets: [*modelnet]
    models: [*pointnet]
    attacks: [minimal, {name: minimal, mode: add}]

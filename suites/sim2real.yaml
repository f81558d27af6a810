# Train on CAD models, and judge on real scans. No scan is read during training or to choose a model.
# Read the clean accuracy. This suite has not been measured on the real scans.
experiments:
  - name: modelnet11
    title: ModelNet40 to ScanObjectNN, 11 classes
    datasets:
      - {label: objects only, name: scanobjectnn, variant: OBJ_ONLY, classes: modelnet11}
      - {label: with background, name: scanobjectnn, variant: OBJ_BG, classes: modelnet11}
    models:
      - {label: standard, name: pointnet, scheme: standard, trained_on: {name: modelnet40, classes: modelnet11}}
      - {label: metasets, name: pointnet, scheme: metasets, trained_on: {name: modelnet40, classes: modelnet11}}
      - label: manifold
        name: pointnet
        scheme: {name: manifold, angle: 30, thinning: true}
        trained_on: {name: modelnet40, classes: modelnet11}
    attacks: [{name: rotation, angle: 15, queries: 40}]

  - name: shapenet9
    title: ShapeNet to ScanObjectNN, 9 classes
    datasets:
      - {label: objects only, name: scanobjectnn, variant: OBJ_ONLY, classes: shapenet9}
      - {label: with background, name: scanobjectnn, variant: OBJ_BG, classes: shapenet9}
    models:
      - {label: standard, name: pointnet, scheme: standard, trained_on: {name: shapenet, classes: shapenet9}}
      - {label: metasets, name: pointnet, scheme: metasets, trained_on: {name: shapenet, classes: shapenet9}}
      - label: manifold
        name: pointnet
        scheme: {name: manifold, angle: 30, thinning: true}
        trained_on: {name: shapenet, classes: shapenet9}
    attacks: [{name: rotation, angle: 15, queries: 40}]

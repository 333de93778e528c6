model:
  learning_rate: 0.1
  max_depth: 3
  min_samples_leaf: 1
  subsample: 1.0
  max_features: 1.0

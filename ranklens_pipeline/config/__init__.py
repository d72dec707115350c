"""`ranklens.yaml` as validated models, one module per section."""

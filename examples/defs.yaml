# Put this in a folder under your project's defs/. Each document is one gate.
type: ranklens_pipeline.integrations.component.RanklensGate
attributes:
  config: "{{ env.RANKLENS_CONFIG }}"  # or a path, relative to this folder
  key_prefix: search
  upstream:
    candidate_run: trained_model

# Gate the candidates of a pull request. Copy this to .github/workflows/, beside a ranklens.yaml.
name: ranker gate
on:
  pull_request:
    paths: [models/**, runs/**, labels/**, ranklens.yaml]
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install -r requirements.txt  # which names ranklens-pipeline
      # The store remembers earlier looks at the same candidate, and saves work.
      - uses: actions/cache/restore@v4
        with:
          path: .ranklens
          key: ranklens-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ranklens-
      # Any verdict but `ship` fails the job.
      - name: Gate
        run: ranklens gate --format markdown >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: .ranklens
          key: ranklens-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports
          path: .ranklens/decisions
          include-hidden-files: true

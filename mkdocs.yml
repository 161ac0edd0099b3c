site_name: tallybayes
site_description: Bayesian answers about counts
theme:
  name: mkdocs
  color_mode: auto
  highlightjs: false
markdown_extensions:
  - tables
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Start: index.md
  - Rates:
      - estimate: verbs/estimate.md
      - estimate with cluster: verbs/cluster.md
      - forecast: verbs/forecast.md
      - "Example: a win rate": examples/win-rate.md
  - Experiments:
      - plan: verbs/plan.md
      - compare: verbs/compare.md
      - Metrics, direction and the split: verbs/experiments.md
      - report: verbs/report.md
  - Rankings:
      - rank: verbs/rank.md
      - ratings: verbs/ratings.md
      - confusion: verbs/confusion.md
      - "Example: a model leaderboard": examples/leaderboard.md
  - Monitoring:
      - track: verbs/track.md
      - changes: verbs/changes.md
      - streaks: verbs/streaks.md
      - "Example: flaky tests": examples/flaky-tests.md
  - Dice:
      - fair: verbs/fair.md
      - simulate: verbs/simulate.md
      - "Example: a biased die": examples/biased-die.md
  - Data:
      - Shapes and reading rules: data.md
      - Text files and workbooks: data/files.md
      - JSON, eval logs and test reports: data/logs.md
      - Databases and frames: data/databases.md
      - Metrics, funnels and weights: data/metrics.md
      - tally: verbs/tally.md
  - Reference:
      - Results: results.md
      - The local page: page.md
      - Priors: priors.md
      - The model behind compare: verbs/compare-model.md
      - API: api.md
      - Accuracy: accuracy.md
      - Calibration: calibration.md
      - Speed: speed.md
      - Contributing: contributing.md

site_name: fractile
site_description: "Quantile regression and prediction intervals: ask for 90% and get 90%."
use_directory_urls: false  # so that the pages also open from a folder

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  anchors: warn
  omitted_files: warn

plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/.templates
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Predicting:
      - models.md
      - intervals.md
      - conformal.md
      - forest.md
      - evaluation.md
      - reports.md
  - Regression:
      - regression.md
      - linear.md
      - special-regressions.md
  - Special data:
      - time-series.md
      - survival.md
      - special-models.md
      - imputation.md
  - Running it:
      - command-line.md
      - clusters.md
      - model-files.md
      - migrating.md
  - Reference:
      - reference/models.md
      - reference/regression.md
      - reference/evaluation.md
      - reference/special.md
  - Project:
      - benchmarks.md
      - architecture.md

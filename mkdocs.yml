site_name: metalearn
site_description: Functional meta-learning for JAX and Flax
site_dir: build/site
use_directory_urls: false # So that the pages also open from the disk.
strict: true
watch: [metalearn, CHANGELOG.md]
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # Fonts would come from another host.
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.snippets:
      base_path: !relative $config_dir
      check_paths: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            extensions: [docs/reference/extension.py]
            filters: ["!^_"]
            heading_level: 2
            line_length: 80
            merge_init_into_class: true
            separate_signature: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            signature_crossrefs: true

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/first-learner.md
      - tutorials/vmaml.md
      - tutorials/own-table.md
      - tutorials/new-learner.md
      - tutorials/paper.md
      - tutorials/policy-gradient.md
  - Researchers:
      - Learning:
          - researchers/learners.md
          - researchers/own-model.md
          - researchers/training.md
          - researchers/features.md
          - researchers/uncertainty.md
          - researchers/scaling.md
          - researchers/new-learner.md
          - researchers/experiments.md
          - researchers/comparing.md
          - researchers/classify.md
          - researchers/transductive.md
      - Data:
          - researchers/episodes.md
          - researchers/tables.md
          - researchers/attribute-data.md
          - researchers/class-data.md
          - researchers/rubric-data.md
          - researchers/public-sets.md
          - researchers/cache.md
      - Pretrained models:
          - researchers/benchmarks.md
          - researchers/backbones.md
          - researchers/roberta.md
          - researchers/low-rank.md
          - researchers/prototransformer.md
  - Instructors:
      - instructors/guide.md
      - Setting up:
          - instructors/importing.md
          - instructors/sheets.md
          - instructors/students.md
          - instructors/results.md
      - Grading:
          - instructors/grading.md
          - instructors/deferral.md
          - instructors/overview.md
      - Giving feedback:
          - instructors/releasing.md
          - instructors/exporting.md
      - Running the tool:
          - instructors/serving.md
          - instructors/courses.md
  - Results:
      - results.md
      - benchmark-results.md
      - table-results.md
      - feedback-results.md
      - speed.md
  - Reference:
      - reference/index.md
      - Basic:
          - reference/core.md
          - reference/learners.md
          - reference/training.md
          - reference/data.md
          - reference/nets.md
          - reference/text.md
          - reference/classify.md
          - reference/tabular.md
          - reference/uncertainty.md
      - Advanced:
          - reference/ops.md
          - reference/recipes.md
          - reference/testing.md
          - reference/metrics.md
          - reference/protocols.md
          - reference/plots.md
          - reference/cli.md
          - reference/prototransformer.md
          - reference/feedback.md
  - About:
      - glossary.md
      - papers.md
      - architecture.md
      - changelog.md

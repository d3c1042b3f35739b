# `mkdocs serve` shows the site, and `mkdocs build --strict` writes it to site/. Neither needs a network.
site_name: ontal-bench
site_description: Benchmark suite and baseline library for online temporal action localization
use_directory_urls: false  # so that the built pages also open from a disk
hooks: [docs/site_hook.py]
watch: [README.md, CHANGELOG.md, methods, leaderboards, ontal_bench]

# Paths count from the repository's root, and `*` stands for every page that matches and is not listed by name.
nav:
  - Home: README.md
  - Start here:
      - docs/index.md
      - docs/tutorial.md
      - docs/idea-to-table.md
      - docs/glossary.md
  - Run and score:
      - docs/running.md
      - docs/presets.md
      - docs/datasets.md
      - docs/video.md
      - docs/scoring.md
      - docs/formats.md
      - docs/comparing.md
      - docs/tuning.md
      - docs/reproduce.md
      - docs/*.md
  - Your own method:
      - docs/change-one-part.md
      - docs/bring-a-model.md
      - docs/add-a-method.md
  - Methods:
      - methods/README.md
      - methods/*/README.md
  - Results:
      - docs/findings.md
      - docs/speed.md
      - leaderboards/README.md
      - leaderboards/*.md
  - API reference:
      - docs/api/package.md
      - docs/api/interface.md
      - docs/api/settings.md
      - docs/api/training-set.md
      - docs/api/parts.md
  - Development:
      - docs/architecture.md
      - docs/contributing.md
      - CHANGELOG.md

not_in_nav: /tests/

validation:  # with --strict, a warning fails the build
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the reader's own fonts, and no request to another site
  features: [content.code.copy, navigation.footer]

markdown_extensions:
  - tables
  - pymdownx.superfences
  # The next three read a page as a git host does: any sign can be escaped, and headings get the same anchors.
  - pymdownx.escapeall
  - pymdownx.magiclink
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/site_hook.py:KeepShapeLines]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true

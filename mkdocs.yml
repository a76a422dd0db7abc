site_name: recbole-guesr
strict: true
use_directory_urls: false  # so that site/index.html also works from the disk
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site
extra_css: [site.css]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - README.md
  - Start:
      - start/own-data.md
      - start/glossary.md
  - Guides:
      - guides/shop.md
      - guides/paper.md
      - guides/own-model.md
      - guides/recommending.md
      - guides/updating.md
      - guides/http.md
      - guides/picture.md
      - guides/comparing.md
      - guides/tuning.md
      - guides/enhancing.md
      - guides/long-runs.md
  - How it works:
      - how-it-works/guesr.md
      - how-it-works/evidence.md
      - how-it-works/packing.md
      - how-it-works/protocols.md
      - how-it-works/gacf.md
      - how-it-works/recbole.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/python.md
      - reference/baselines.md
      - reference/convert.md
      - reference/data.md
      - reference/training.md
      - reference/lists.md
      - reference/model-files.md
  - Results:
      - results/results.md
      - results/speed.md
      - results/daily-use.md
      - results/baselines.md
      - results/gacf-experiments.md
  - The project:
      - contributing.md

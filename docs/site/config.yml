# Zensical's settings for `make docs`. stage.py adds the navigation. Paths start at build/docs.
site_name: vecsched
docs_dir: pages
site_dir: site
use_directory_urls: false

theme:
  # The theme's default fonts would be fetched from the network.
  font: false
  features: [content.code.copy, navigation.footer, search.highlight, toc.follow]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../../src, ../../plugins]
          options:
            docstring_section_style: list
            extensions: [../../docs/site/griffe_extension.py]
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            signature_crossrefs: true

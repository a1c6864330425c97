# Tables, figures and the page.
channels: [conda-forge]
dependencies:
  - python=3.11.14
  - numpy=2.4.6
  - scipy=1.17.1
  - pyarrow=25.0.0
  - pydantic=2.14.1
  - pandas=3.0.6
  - pyyaml=6.0.3
  - jinja2=3.1.6
  - matplotlib-base=3.11.2
  - seaborn-base=0.13.2

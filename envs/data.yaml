# Downloads, preparation, tokens, sentences and the linear baseline.
channels: [conda-forge]
dependencies:
  - python=3.12.12 # conda-forge has spaCy for 3.12
  - pip=25.3
  - numpy=2.4.6
  - scipy=1.17.1
  - pyarrow=25.0.0
  - pydantic=2.14.1
  - tqdm=4.67.3
  - pandas=3.0.6
  - requests=2.34.2
  - joblib=1.5.3
  - openpyxl=3.1.5
  - charset-normalizer=3.4.7
  - scikit-learn=1.9.1
  - spacy=3.8.16
  - spacy-model-en_core_web_sm=3.8.0
  - pip: # conda-forge lacks these versions
      - datasets==5.2.0
      - huggingface-hub==2.8.0
      - ijson==3.6.0
      - pytextrank==3.3.0
      - safetensors==0.8.0
      - tokenizers==0.23.3
      - transformers==5.27.1

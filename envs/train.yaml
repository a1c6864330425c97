# Fine-tuning, TAPT and timing.
channels: [conda-forge]
dependencies:
  - python=3.11.14
  - pip=25.3
  - numpy=2.4.6
  - scipy=1.17.1
  - pyarrow=25.0.0
  - pydantic=2.14.1
  - tqdm=4.67.3
  - pip:
      # pip's torch is the CUDA build. Conda would choose by the login node, which has no GPU.
      - torch==2.13.0
      - accelerate==1.16.0
      - safetensors==0.8.0
      - tokenizers==0.23.3
      - transformers==5.27.1

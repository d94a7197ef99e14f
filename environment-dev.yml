# What exporting models, testing and linting add to environment.yml. `make setup` installs both.
name: pumice
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch-cpu=2.13
  - torchvision=0.28
  - pkg-config
  - pip
  - pip:
      - executorch==1.4.1
      - torchao==0.18.*
      - timm==1.0.*
      - transformers==5.27.*
      - scikit-learn==1.10.*
      - matplotlib==3.11.*
      - pytest==9.2.*
      - pytest-xdist==3.9.*
      - hypothesis==6.179.*
      - expecttest==0.3.*
      - ruff==0.17.*
      - mypy==2.5.*
      - clang-format==23.1.*
      - clang-tidy==23.1.*

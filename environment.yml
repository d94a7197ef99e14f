# What it takes to build and run Pumice. `make` installs this into .conda.
name: pumice
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - python=3.12
  - nanobind=2.12
  - gtest=1.18
  - cli11=2.7 # library
  - flatbuffers=25.12 # library
  - fmt=12.1 # library
  - glslang=16.6 # library
  - libvulkan-headers=1.4.341 # library
  - miniz=3.1 # library
  - nlohmann_json=3.12 # library
  - vulkan-memory-allocator=3.3 # library
  - xxhash=0.8 # library
  # Used where the system has no loader, driver or validation layer.
  - libvulkan-loader=1.4.341
  - mesa-lavapipe=26.2
  - vulkan-validation-layers=1.4.341

# The newest of each. No nvcc supports such a GCC; environment.yml has the newest that one does.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx_linux-64
  - cmake
  - ninja
  - fmt
  - libhwy
  - fast_float
  - zlib
  - bzip2
  - liblzma-devel
  - zstd
  - nlohmann_json
  - catch2

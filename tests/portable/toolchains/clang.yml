# Clang, with LLVM's OpenMP.
channels: [conda-forge, nodefaults]
dependencies:
  - clangxx_linux-64
  - llvm-openmp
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

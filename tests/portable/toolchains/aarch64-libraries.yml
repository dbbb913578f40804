# The libraries that the programs for aarch64 link. It is created for that platform.
channels: [conda-forge, nodefaults]
dependencies:
  - zlib
  - bzip2
  - liblzma-devel
  - zstd
  - libstdcxx
  - libgomp

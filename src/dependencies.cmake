# The libraries that every build needs. All that are missing are named at once.

set(missing "")
macro(lgpu_require found name apt_package conda_package)
  if(NOT ${found})
    list(APPEND missing "${name}")
    string(APPEND missing_from_apt " ${apt_package}")
    string(APPEND missing_from_conda " ${conda_package}")
  endif()
endmacro()

find_package(OpenMP QUIET COMPONENTS CXX)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  lgpu_require(OpenMP_CXX_FOUND OpenMP libomp-dev llvm-openmp)
else()
  lgpu_require(OpenMP_CXX_FOUND OpenMP g++ cxx-compiler)
endif()

find_package(fmt 8 QUIET)
lgpu_require(fmt_FOUND "fmt 8 or later" libfmt-dev fmt)

# Only its headers are used. The version has moved from one of them to the other.
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h)
set(highway_version "")
if(HIGHWAY_INCLUDE_DIR)
  foreach(header highway.h base.h)
    file(STRINGS ${HIGHWAY_INCLUDE_DIR}/hwy/${header} lines REGEX "^#define HWY_(MAJOR|MINOR|PATCH) ")
    list(TRANSFORM lines REPLACE "[^0-9]" "")
    list(APPEND highway_version ${lines})
  endforeach()
  list(JOIN highway_version . highway_version)
endif()
lgpu_require(HIGHWAY_INCLUDE_DIR "Highway 1.0 or later" libhwy-dev libhwy)
if(HIGHWAY_INCLUDE_DIR AND highway_version VERSION_LESS 1.0)
  list(APPEND missing "Highway 1.0 or later (${HIGHWAY_INCLUDE_DIR} has ${highway_version}: ./dev demo fetches a newer one)")
  string(APPEND missing_from_conda " libhwy")
  unset(HIGHWAY_INCLUDE_DIR CACHE)
endif()

find_path(FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h)
lgpu_require(FAST_FLOAT_INCLUDE_DIR fast_float libfast-float-dev fast_float)

find_package(ZLIB QUIET)
lgpu_require(ZLIB_FOUND zlib zlib1g-dev zlib)

find_package(BZip2 QUIET)
lgpu_require(BZIP2_FOUND libbz2 libbz2-dev bzip2)

find_package(LibLZMA QUIET)
lgpu_require(LIBLZMA_FOUND liblzma liblzma-dev liblzma-devel)

# CMake has no module for it, and Ubuntu 22.04's package no configuration.
find_path(ZSTD_INCLUDE_DIR zstd.h)
find_library(ZSTD_LIBRARY zstd)
lgpu_require(ZSTD_INCLUDE_DIR libzstd libzstd-dev zstd)

find_package(nlohmann_json 3 QUIET)
lgpu_require(nlohmann_json_FOUND "nlohmann/json 3" nlohmann-json3-dev nlohmann_json)

if(missing)
  list(JOIN missing ", " missing)
  if(missing_from_apt)
    set(with_apt "On Debian or Ubuntu:\n  sudo apt-get install${missing_from_apt}\n")
  endif()
  message(FATAL_ERROR "These libraries are missing: ${missing}.\n${with_apt}"
                      "In a conda environment:\n  conda install -c conda-forge${missing_from_conda}\n"
                      "Without root, or where the system's are too old, this brings all that is needed:\n"
                      "  conda env create -f ${PROJECT_SOURCE_DIR}/environment.yml")
endif()

lgpu_summarise(Compiler "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} for ${CMAKE_SYSTEM_PROCESSOR}, \
${CMAKE_BUILD_TYPE}, CMake ${CMAKE_VERSION}")
lgpu_summarise(Libraries "fmt ${fmt_VERSION}, Highway ${highway_version}, nlohmann/json ${nlohmann_json_VERSION}")

# `cpack`, in the build folder, makes a .deb.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME liblinear-gpu)
set(CPACK_PACKAGE_CONTACT "The liblinear-gpu authors" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "fast trainer of linear models that stands in for LIBLINEAR")
set(CPACK_PACKAGE_DESCRIPTION
    "The programs, libraries and headers of LIBLINEAR, on all CPU cores or a CUDA GPU.")
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} ${PROJECT_NAME} Unspecified /)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)

# By hand: dpkg-shlibdeps would also demand the CUDA module's libraries, which only a GPU's owner needs.
execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE libc ERROR_QUIET)
string(REGEX MATCH "[0-9.]+" libc "${libc}")
string(REGEX MATCH "[0-9]+" gcc "${CMAKE_CXX_COMPILER_VERSION}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libc6 (>= ${libc}), libstdc++6 (>= ${gcc}), libgomp1, zlib1g, libbz2-1.0, liblzma5, libzstd1")

# These own liblinear-train and linear.h. liblinear4, which nmap needs, and libsvm-tools can stay.
set(CPACK_DEBIAN_PACKAGE_CONFLICTS "liblinear-tools, liblinear-dev")
set(CPACK_DEBIAN_PACKAGE_REPLACES ${CPACK_DEBIAN_PACKAGE_CONFLICTS})
set(CPACK_DEBIAN_PACKAGE_PROVIDES liblinear-tools)
# It loads the highest liblinear.so.N that ldconfig knows, whatever that one's layout.
set(CPACK_DEBIAN_PACKAGE_BREAKS "python3-liblinear (<< 2.4)")

include(CPack)

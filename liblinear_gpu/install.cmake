# What `cmake --install` and CPack deliver. docs/install.md lists it.

if(NOT DEFINED CMAKE_INSTALL_LIBDIR)
  set(CMAKE_INSTALL_LIBDIR lib)  # where programs look for the CUDA module
endif()
include(GNUInstallDirs)
foreach(kind BIN LIB INCLUDE MAN DATA)  # relative, even if a packager gave them otherwise
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_${kind}DIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
             OUTPUT_VARIABLE CMAKE_INSTALL_${kind}DIR)
endforeach()
include(CMakePackageConfigHelpers)
set(packaging ${CMAKE_CURRENT_LIST_DIR}/packaging)
set(staging ${CMAKE_CURRENT_BINARY_DIR}/install)

# Installs a symbolic link. Both paths are relative to the prefix.
function(lgpu_install_link link original)
  cmake_path(GET link PARENT_PATH folder)
  cmake_path(RELATIVE_PATH original BASE_DIRECTORY ${folder})
  file(MAKE_DIRECTORY ${staging}/${folder})
  file(CREATE_LINK ${original} ${staging}/${link} SYMBOLIC)
  install(FILES ${staging}/${link} DESTINATION ${folder})
endfunction()

# Libraries and headers. The other layouts stay off the search paths, as their names clash.
install(TARGETS linear linear_static linear_gpu EXPORT targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
foreach(abi IN LISTS other_abis)
  set(headers ${CMAKE_INSTALL_INCLUDEDIR}/liblinear-gpu/${abi})
  set(libraries ${CMAKE_INSTALL_LIBDIR}/liblinear-gpu/${abi})
  install(TARGETS linear_${abi} EXPORT targets LIBRARY DESTINATION ${libraries} INCLUDES DESTINATION ${headers})
  install(FILES ${PROJECT_BINARY_DIR}/include/${abi}/linear.h DESTINATION ${headers})
  if(TARGET lgpu_cuda_module)
    lgpu_install_link(${libraries}/${cuda_module} ${CMAKE_INSTALL_LIBDIR}/${cuda_module})
  endif()
endforeach()
lgpu_install_link(${CMAKE_INSTALL_LIBDIR}/liblinear.so.5
                  ${CMAKE_INSTALL_LIBDIR}/liblinear-gpu/upstream5/liblinear.so.5)

if(TARGET lgpu_cuda_module)
  # The path leads to cuBLAS and cuSPARSE. One that CMake rewrites on installing is padded with empty entries, which
  # would make the loader search the working directory.
  set_target_properties(lgpu_cuda_module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS lgpu_cuda_module DESTINATION ${CMAKE_INSTALL_LIBDIR})
  cmake_path(SET beside_bin NORMALIZE ${CMAKE_INSTALL_BINDIR}/../lib)
  if(NOT CMAKE_INSTALL_LIBDIR STREQUAL beside_bin)
    lgpu_install_link(${beside_bin}/${cuda_module} ${CMAKE_INSTALL_LIBDIR}/${cuda_module})
  endif()
endif()

install(CODE [[
  if(CMAKE_INSTALL_PREFIX MATCHES "^/usr(/local)?/?$" AND EXISTS /usr/lib/python3/dist-packages/liblinearutil.py)
    message(WARNING "Debian's python3-liblinear will now load liblinear.so.6, and misread it. See docs/install.md")
  endif()]])

# Installs the program `target` as `name`, with the man page that it makes from its option table.
function(lgpu_install_program target name)
  install(PROGRAMS $<TARGET_FILE:${target}> TYPE BIN RENAME ${name})
  if(CMAKE_CROSSCOMPILING)
    return()
  endif()
  set(page ${PROJECT_BINARY_DIR}/man/man1/${name}.1)
  add_custom_command(TARGET ${target} POST_BUILD BYPRODUCTS ${page} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${target}> -DPAGE=${page}
                             -P ${packaging}/man_page.cmake)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${packaging}/man_page.cmake)
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endfunction()

lgpu_install_program(svm-scale liblinear-scale)
foreach(name train predict svm-train svm-predict mf-train mf-predict rescore)
  lgpu_install_program(${name} liblinear-${name})
endforeach()
foreach(name train predict rescore)
  lgpu_install_link(${CMAKE_INSTALL_BINDIR}/${name} ${CMAKE_INSTALL_BINDIR}/liblinear-${name})
  lgpu_install_link(${CMAKE_INSTALL_MANDIR}/man1/${name}.1 ${CMAKE_INSTALL_MANDIR}/man1/liblinear-${name}.1)
endforeach()

# Only `cmake --install build --component percolator` takes this name.
install(PROGRAMS $<TARGET_FILE:rescore> TYPE BIN RENAME percolator COMPONENT percolator EXCLUDE_FROM_ALL)

# Packages leave this component out: it works only with the MPI that it was built for.
function(lgpu_install_mpi_program name)
  if(TARGET ${name})
    set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME mpi)
    set_target_properties(${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
    lgpu_install_program(${name} ${name})
  endif()
endfunction()
lgpu_install_mpi_program(mpi-train)
lgpu_install_mpi_program(mpi-svm-train)
lgpu_install_mpi_program(mpi-mf-train)

# These names are LIBSVM's and LIBMF's, so each is taken only where it is free. Packages leave their components out.
function(lgpu_install_link_if_free name original)
  set(links ${CMAKE_INSTALL_BINDIR}/${name} ${CMAKE_INSTALL_MANDIR}/man1/${name}.1)
  set(originals ${original} ${original}.1)
  foreach(link target IN ZIP_LISTS links originals)
    install(CODE "set(link \"\${CMAKE_INSTALL_PREFIX}/${link}\")
                  set(original ${target})
                  include(\"${packaging}/link_if_free.cmake\")" COMPONENT ${name})
  endforeach()
endfunction()
lgpu_install_link_if_free(svm-scale liblinear-scale)
lgpu_install_link_if_free(svm-train liblinear-svm-train)
lgpu_install_link_if_free(svm-predict liblinear-svm-predict)
lgpu_install_link_if_free(mf-train liblinear-mf-train)
lgpu_install_link_if_free(mf-predict liblinear-mf-predict)

# The manual and all that it links to, laid out as in the sources.
set(manual ${CMAKE_INSTALL_DATADIR}/doc/liblinear-gpu)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${manual} RENAME copyright)
foreach(page README.md CHANGELOG.md CONTRIBUTING.md LICENSE bench/experiments.md bench/gpu/legend.md)
  cmake_path(GET page PARENT_PATH folder)
  install(FILES ${PROJECT_SOURCE_DIR}/${page} DESTINATION ${manual}/${folder})
endforeach()
foreach(folder docs examples include)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/${folder} DESTINATION ${manual} USE_SOURCE_PERMISSIONS
          PATTERN __pycache__ EXCLUDE)
endforeach()

# For CMake and pkg-config. Both files find the rest from their own place, so the tree can be moved.
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/liblinear_gpu)
install(EXPORT targets NAMESPACE liblinear_gpu:: FILE liblinear_gpuConfig.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(liblinear_gpuConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/liblinear_gpuConfigVersion.cmake DESTINATION ${cmake_folder})

file(RELATIVE_PATH prefix_from_pc_file /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
get_target_property(static_dependencies linear_static INTERFACE_LINK_LIBRARIES)
list(JOIN static_dependencies " -l" static_dependencies)
configure_file(${packaging}/liblinear-gpu.pc.in liblinear-gpu.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/liblinear-gpu.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

include(${packaging}/debian.cmake)

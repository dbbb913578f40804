include(Catch)

# Catch2 2 cannot skip at run time, so a test that lacks its data or a GPU prints this (see support/skip.h).
set(skip_marker "TEST SKIPPED:")

# Tests take longer to compile than to run. With this definition, an exception in a CHECK ends its whole case.
add_compile_definitions(CATCH_CONFIG_FAST_COMPILE)
add_compile_options($<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:C,CXX>>:-O1>)

add_library(lgpu_test_support STATIC support/matrices.cpp)
if(LIBLINEAR_GPU_SANITIZE)
  # The sanitizers watch the product. In the tests' own code they would make compiling four times as slow.
  target_compile_options(lgpu_test_support PUBLIC -fno-sanitize=all)
  target_compile_definitions(lgpu_test_support PUBLIC LIBLINEAR_GPU_SANITIZE)
endif()
target_include_directories(lgpu_test_support PUBLIC .)
target_compile_definitions(lgpu_test_support PUBLIC CATCH2_MAJOR_VERSION=${Catch2_VERSION_MAJOR})
target_link_libraries(lgpu_test_support PUBLIC Catch2::Catch2 lgpu_data)
if(TARGET Catch2::Catch2WithMain)
  target_link_libraries(lgpu_test_support PUBLIC Catch2::Catch2WithMain)
else()
  target_sources(lgpu_test_support PRIVATE support/main.cpp)
endif()

# lgpu_add_tests(NAME SOURCES ... LIBRARIES ...): one program, with a ctest entry for each of its cases.
function(lgpu_add_tests name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE lgpu_test_support ${arg_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  catch_discover_tests(${name} TEST_PREFIX "${name}: "
                       PROPERTIES SKIP_REGULAR_EXPRESSION "${skip_marker}" TIMEOUT 600)
endfunction()

# The folders that mirror the layers of src/ share one program, because each program adds to the time of a build.
lgpu_add_tests(unit_tests LIBRARIES lgpu_data_reader lgpu_linear lgpu_multilabel lgpu_predict SOURCES
               core/large_arrays_test.cpp
               core/threads_test.cpp
               data/heavy_columns_test.cpp
               backend/backend_test.cpp
               solvers/convergence_test.cpp
               solvers/descent_test.cpp
               solvers/many_threads_test.cpp
               solvers/stopping_test.cpp
               linear/method_choice_test.cpp
               linear/selection_test.cpp
               linear/train_test.cpp)

add_subdirectory(io)
add_subdirectory(capi)
add_subdirectory(cli)
add_subdirectory(factor)
add_subdirectory(cuda)
add_subdirectory(stress)
if(TARGET lgpu_kit)
  add_subdirectory(gpu_kit)
endif()

add_executable(fuzz_readers fuzz_readers.cpp)
target_link_libraries(fuzz_readers PRIVATE lgpu_factor_files lgpu_kernel_files lgpu_parameter_file lgpu_rescore
                                           lgpu_scale)
set_target_properties(fuzz_readers PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
if(LIBLINEAR_GPU_FUZZ)  # see ./dev fuzz
  target_compile_definitions(fuzz_readers PRIVATE WITH_LIBFUZZER)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
endif()

# The seeds include all that fuzzing has found.
file(GLOB folders CONFIGURE_DEPENDS seeds/*)
foreach(folder IN LISTS folders)
  cmake_path(GET folder FILENAME reader)
  file(GLOB seeds CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*)
  add_test(NAME "fuzz_readers: ${reader}" COMMAND fuzz_readers ${seeds} WORKING_DIRECTORY ${folder})
  set_tests_properties("fuzz_readers: ${reader}" PROPERTIES ENVIRONMENT READER=${reader})
endforeach()

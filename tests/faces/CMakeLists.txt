lgpu_add_tests(face_tests SOURCES library_test.cpp programs_test.cpp scale_test.cpp
               LIBRARIES lgpu_capi ${CMAKE_DL_LIBS})
add_dependencies(face_tests linear train predict svm-scale)
target_compile_definitions(face_tests PRIVATE LIBRARY_PATH="$<TARGET_FILE:linear>"
                                              PROGRAM_FOLDER="$<TARGET_FILE_DIR:train>")

add_executable(c_client c_client.c)
target_link_libraries(c_client PRIVATE linear m)
target_compile_options(c_client PRIVATE -Wpedantic)
set_target_properties(c_client PROPERTIES C_STANDARD 99 RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_test(NAME "c_client: a C program links and runs" COMMAND c_client)

add_library(lgpu_kernel STATIC cpu_products.cpp cross_validation.cpp formulations.cpp groups.cpp matrix.cpp
                               packed.cpp pool.cpp precomputed.cpp predict.cpp probability.cpp problems.cpp rows.cpp
                               simd.cpp slopes.cpp smo.cpp solutions.cpp train.cpp working_set.cpp)
target_include_directories(lgpu_kernel SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
target_link_libraries(lgpu_kernel PUBLIC lgpu_linear)
set_target_properties(lgpu_kernel PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(simd.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Apart, since the GPU kit reads no model files.
add_library(lgpu_kernel_files STATIC model_file.cpp)
target_link_libraries(lgpu_kernel_files PUBLIC lgpu_data_reader lgpu_kernel)

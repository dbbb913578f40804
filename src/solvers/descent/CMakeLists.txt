add_library(lgpu_descent STATIC side_by_side.cpp dense_rows.cpp dual.cpp dual_descent.cpp kink_proof.cpp l1.cpp l1_block.cpp
                                l1_columns.cpp l1_dense.cpp l1_gram.cpp l1_point.cpp l1_proof.cpp l1_screen.cpp
                                l1_slopes.cpp l1_step.cpp l1_face.cpp l1_batches.cpp column_kernels.cpp
                                dense_step.cpp class_moves.cpp
                                multipliers.cpp one_class.cpp proximal_block.cpp row_matrix.cpp sparse_rows.cpp
                                cpu_screen.cpp panel_descent.cpp panel_product.cpp placed_screen.cpp working_set.cpp
                                working_sets.cpp subspace_multipliers.cpp
                                softmax_bound.cpp softmax_columns.cpp softmax_l1.cpp softmax_model.cpp
                                sparse_columns.cpp)
target_include_directories(lgpu_descent SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
target_link_libraries(lgpu_descent PUBLIC lgpu_newton)
set_source_files_properties(column_kernels.cpp dense_rows.cpp panel_product.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

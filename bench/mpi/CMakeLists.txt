# mpi-train with the stragglers and baselines that the tests and the benchmark compare. It is not installed.
add_executable(mpi-experiment experiment.cpp replay.cpp)
target_link_libraries(mpi-experiment PRIVATE lgpu_mpi_train_cli)
set_target_properties(mpi-experiment PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

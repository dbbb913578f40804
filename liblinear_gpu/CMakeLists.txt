# What users link and run.

# The parts of the C API that every struct layout shares.
add_library(lgpu_capi STATIC capi/boundary.cpp capi/calls.cpp capi/node_rows.cpp)
target_include_directories(lgpu_capi PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(lgpu_capi PUBLIC lgpu_io lgpu_linear lgpu_predict)

include(libraries.cmake)

add_library(lgpu_cli STATIC cli/arguments.cpp cli/console.cpp cli/program.cpp)
target_include_directories(lgpu_cli PUBLIC .)
target_compile_definitions(lgpu_cli PRIVATE LIBLINEAR_GPU_VERSION="${PROJECT_VERSION}")
target_link_libraries(lgpu_cli PUBLIC lgpu_data_reader lgpu_linear)

add_library(lgpu_train_cli STATIC cli/report.cpp cli/train_command.cpp cli/train_run.cpp)
target_link_libraries(lgpu_train_cli PUBLIC lgpu_cli PRIVATE nlohmann_json::nlohmann_json)
add_executable(train cli/train.cpp)
target_link_libraries(train PRIVATE lgpu_train_cli)

if(TARGET lgpu_mpi)
  add_library(lgpu_mpi_train_cli STATIC cli/mpi_program.cpp cli/mpi_train_command.cpp cli/mpi_train_run.cpp
              cli/rank_report.cpp)
  target_link_libraries(lgpu_mpi_train_cli PUBLIC lgpu_train_cli lgpu_distributed lgpu_mpi)
  add_executable(mpi-train cli/mpi_train.cpp)
  target_link_libraries(mpi-train PRIVATE lgpu_mpi_train_cli)
endif()

add_library(lgpu_mf_train_cli STATIC cli/mf_train_run.cpp)
target_link_libraries(lgpu_mf_train_cli PUBLIC lgpu_cli lgpu_factor_files)
add_executable(mf-train cli/mf_train.cpp)
target_link_libraries(mf-train PRIVATE lgpu_mf_train_cli)
add_executable(mf-predict cli/mf_predict.cpp)
target_link_libraries(mf-predict PRIVATE lgpu_cli lgpu_factor_files)
if(TARGET lgpu_mpi)
  add_executable(mpi-mf-train cli/mpi_mf_train.cpp)
  target_link_libraries(mpi-mf-train PRIVATE lgpu_mf_train_cli lgpu_mpi_train_cli)
endif()

add_executable(predict cli/predict.cpp)
target_link_libraries(predict PRIVATE lgpu_cli lgpu_predict)

add_executable(svm-scale cli/scale.cpp)
target_link_libraries(svm-scale PRIVATE lgpu_cli lgpu_scale)

add_library(lgpu_svm_train_cli STATIC cli/svm_train_run.cpp)
target_link_libraries(lgpu_svm_train_cli PUBLIC lgpu_cli lgpu_kernel_files)
add_executable(svm-train cli/svm_train.cpp)
target_link_libraries(svm-train PRIVATE lgpu_svm_train_cli)
add_executable(svm-predict cli/svm_predict.cpp)
target_link_libraries(svm-predict PRIVATE lgpu_cli lgpu_kernel_files)
if(TARGET lgpu_mpi)
  add_executable(mpi-svm-train cli/mpi_svm_train.cpp)
  target_link_libraries(mpi-svm-train PRIVATE lgpu_svm_train_cli lgpu_mpi_train_cli)
endif()

add_executable(rescore cli/rescore.cpp cli/rescore_command.cpp cli/rescore_parameter_file.cpp
                       cli/rescore_report.cpp cli/rescore_summary.cpp)
target_compile_definitions(rescore PRIVATE LIBLINEAR_GPU_VERSION="${PROJECT_VERSION}")
target_link_libraries(rescore PRIVATE lgpu_cli lgpu_rescore nlohmann_json::nlohmann_json)
set_target_properties(rescore PROPERTIES UNITY_BUILD ON)

include(install.cmake)

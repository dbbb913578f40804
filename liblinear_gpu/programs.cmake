# The programs, by their folders under cli/.

add_library(lgpu_cli STATIC cli/common/common_options.cpp cli/common/console.cpp cli/common/help.cpp
                            cli/common/option_table.cpp cli/common/output_paths.cpp cli/common/program.cpp)
target_include_directories(lgpu_cli PUBLIC .)
target_compile_definitions(lgpu_cli PUBLIC LIBLINEAR_GPU_VERSION="${PROJECT_VERSION}")
target_link_libraries(lgpu_cli PUBLIC lgpu_data_reader lgpu_linear)

# Apart from the rest, as only trainers need JSON.
add_library(lgpu_run_report STATIC cli/common/rank_report.cpp cli/common/run_report.cpp)
target_link_libraries(lgpu_run_report PUBLIC lgpu_cli nlohmann_json::nlohmann_json)

add_library(lgpu_predict_labels STATIC cli/linear/predict_labels.cpp)
target_link_libraries(lgpu_predict_labels PUBLIC lgpu_cli lgpu_multilabel_predict)

add_library(lgpu_train_cli STATIC cli/linear/search_plot.cpp
                                  cli/linear/train_command.cpp cli/linear/train_report.cpp cli/linear/train_run.cpp)
target_link_libraries(lgpu_train_cli PUBLIC lgpu_run_report lgpu_multilabel lgpu_predict_labels)
add_executable(train cli/linear/train.cpp)
target_link_libraries(train PRIVATE lgpu_train_cli)
add_executable(predict cli/linear/predict.cpp)
target_link_libraries(predict PRIVATE lgpu_cli lgpu_predict lgpu_predict_labels)

add_library(lgpu_svm_train_cli STATIC cli/svm/svm_train_command.cpp cli/svm/svm_train_run.cpp)
target_link_libraries(lgpu_svm_train_cli PUBLIC lgpu_run_report lgpu_kernel_files)
add_executable(svm-train cli/svm/svm_train.cpp)
target_link_libraries(svm-train PRIVATE lgpu_svm_train_cli)
add_executable(svm-predict cli/svm/row_batches.cpp cli/svm/svm_predict.cpp)
target_link_libraries(svm-predict PRIVATE lgpu_cli lgpu_kernel_files)

add_library(lgpu_mf_train_cli STATIC cli/mf/mf_train_command.cpp cli/mf/mf_train_run.cpp)
target_link_libraries(lgpu_mf_train_cli PUBLIC lgpu_run_report lgpu_factor_files)
add_executable(mf-train cli/mf/mf_train.cpp)
target_link_libraries(mf-train PRIVATE lgpu_mf_train_cli)
add_executable(mf-predict cli/mf/mf_predict.cpp)
target_link_libraries(mf-predict PRIVATE lgpu_cli lgpu_factor_files)

add_executable(svm-scale cli/scale/svm_scale.cpp)
target_link_libraries(svm-scale PRIVATE lgpu_cli lgpu_scale)

add_library(lgpu_parameter_file STATIC cli/rescore/parameter_file.cpp)
target_link_libraries(lgpu_parameter_file PUBLIC lgpu_cli)
add_executable(rescore cli/rescore/command.cpp cli/rescore/html_report.cpp cli/rescore/options.cpp
                       cli/rescore/rescore.cpp cli/rescore/summary.cpp)
target_link_libraries(rescore PRIVATE lgpu_parameter_file lgpu_run_report lgpu_rescore)
set_target_properties(rescore PROPERTIES UNITY_BUILD ON)

if(TARGET lgpu_mpi)
  add_library(lgpu_mpi_cli STATIC cli/common/mpi_program.cpp)
  target_link_libraries(lgpu_mpi_cli PUBLIC lgpu_cli lgpu_mpi)

  add_library(lgpu_mpi_train_cli STATIC cli/linear/mpi_train_command.cpp cli/linear/mpi_train_run.cpp)
  target_link_libraries(lgpu_mpi_train_cli PUBLIC lgpu_train_cli lgpu_mpi_cli lgpu_distributed)
  add_executable(mpi-train cli/linear/mpi_train.cpp)
  target_link_libraries(mpi-train PRIVATE lgpu_mpi_train_cli)

  add_executable(mpi-svm-train cli/svm/mpi_svm_train.cpp)
  target_link_libraries(mpi-svm-train PRIVATE lgpu_svm_train_cli lgpu_mpi_cli lgpu_distributed)

  add_executable(mpi-mf-train cli/mf/mpi_mf_train.cpp)
  target_link_libraries(mpi-mf-train PRIVATE lgpu_mf_train_cli lgpu_mpi_cli)
endif()

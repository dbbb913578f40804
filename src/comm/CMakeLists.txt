add_library(lgpu_comm STATIC communicator.cpp)
target_link_libraries(lgpu_comm PUBLIC lgpu_core)

# The mpi-* programs are built if this target exists.
if(LIBLINEAR_GPU_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
  if(MPI_CXX_FOUND)
    add_library(lgpu_mpi STATIC mpi_communicator.cpp)
    target_link_libraries(lgpu_mpi PUBLIC lgpu_comm PRIVATE MPI::MPI_CXX)
  else()
    message(STATUS "MPI was not found: mpi-train is not built")
  endif()
endif()

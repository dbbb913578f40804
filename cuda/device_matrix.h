#pragma once

#include <cstddef>
#include <memory>

#include "backend/problem.h"
#include "cuda/blas.h"
#include "cuda/gpu.h"
#include "cuda/loader.h"
#include "cuda/sizes.h"
#include "cuda/vector_ops.h"

namespace lgpu::gpu {

// X in the GPU's memory, in blocks of rows. Each product takes one vector for each problem of the batch:
// vectors by column lie Job::vector_stride() apart, and vectors by row Block::row_stride(). No product
// allocates or waits.
template <class T>
class DeviceMatrix {
 public:
  virtual ~DeviceMatrix() = default;

  // Shards may be sent from many threads at once. When all of a block's are there, finish_block() makes it
  // ready for products. cuSPARSE wants to see vectors of the right shape meanwhile, and may overwrite
  // `by_row`.
  virtual void send(const Shipment& shipment) = 0;
  virtual void finish_block(std::size_t block, T* by_row) = 0;

  // by_row = (the block) by_column
  virtual void multiply(std::size_t block, const T* by_column, T* by_row) = 0;

  // These add (the block)' by_row to a running total: as fast as possible,
  virtual void add_transposed(std::size_t block, const T* by_row) = 0;
  // or with every product and sum in double, as TRON's bound on the gradient's noise assumes,
  virtual void add_transposed_accurately(std::size_t block, const T* by_row) = 0;
  // or with every value of X squared.
  virtual void add_squares_transposed(std::size_t block, const T* by_row) = 0;
  // That total, by column. The next product starts a new one.
  virtual const double* take_total() = 0;

  virtual void write_scaled(std::size_t block, const ScaledRows<T>& scaled) = 0;
};

// These allocate room for the job's data. All arguments must outlive the result.
template <class T>
std::unique_ptr<DeviceMatrix<T>> make_dense_matrix(const Job& job, const Layout& layout, Gpu& gpu,
                                                   const Blas<T>& blas);
template <class T>
std::unique_ptr<DeviceMatrix<T>> make_sparse_matrix(const Job& job, const Layout& layout, Gpu& gpu);

}  // namespace lgpu::gpu

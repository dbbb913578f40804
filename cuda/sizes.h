#pragma once

// How a job is cut up on a GPU, and the memory that this takes. None of it calls CUDA.

#include <cstddef>
#include <vector>

#include "backend/problem.h"
#include "optim/gpu_module.h"

namespace lgpu::gpu {

// cuSPARSE faults on vectors that are not aligned to 16 bytes, so vectors that share an array lie a multiple
// of this many elements apart.
inline constexpr std::size_t kVectorAlignment = 16;

// A dense product with X' is made for many groups of this many rows at once, and the groups' results are
// added in double. That keeps the GPU busy when columns are few, and bounds the length of every sum in float.
inline constexpr std::size_t kGroupRows = 512;

// The choices behind a Layout. Tests make their own, to get many pieces from little data.
struct Granularity {
  // The values in a block of rows, unless one shard has more. Well below 2^31, as the libraries need.
  std::size_t block_values;
  // The values in each piece of dense scratch, unless one row or group needs more.
  std::size_t scratch_values;
  bool factors = false;  // whether the preconditioner is the factored Hessian
};

Granularity choose_granularity(const Job& job, const GpuGrant& grant);

// Consecutive shards, which the libraries see as one matrix.
struct Block {
  Range shards;
  Range rows;
  std::size_t values = 0;  // with the padding of dense rows; a bound, if shards are still to be packed

  // The batch's vectors of one value a row lie this far apart.
  std::size_t row_stride() const;
};

struct Layout {
  // Throws DeviceError if the data cannot be indexed in 32 bits.
  Layout(const Job& job, const Granularity& granularity);

  std::size_t longest_row_stride() const;

  std::vector<Block> blocks;

  // How much the scratch of a dense X holds at once.
  struct DenseScratch {
    std::size_t groups = 0;        // of rows in a product with X'
    std::size_t wide_groups = 0;   // the same, when floats are summed in double
    std::size_t squared_rows = 0;  // none if the Hessian gives the diagonal
  } dense;

  // The same for forming the Hessian; all 0 if it is not factored.
  struct HessianScratch {
    std::size_t groups = 0, group_rows = 0;
    std::size_t stride = 0;  // of a row, and of the Hessian
  } hessian;
};

// The threads that share one problem's vector in a sweep, and the runs of them that are added up first.
struct SweepShape {
  SweepShape(std::size_t width, std::size_t longest_vector);
  std::size_t segments, lanes;
};

// Many short vectors would keep too few threads busy for too long, so they are added in two equal rounds.
// This is how many there are after the first, or 0 if one round does.
std::size_t subtotals_for(std::size_t vectors);

// What an allocation takes of the GPU's memory.
std::size_t footprint(std::size_t bytes);

// See GpuModule::needed_bytes.
std::size_t needed_bytes(const Job& job, const GpuGrant& grant);

}  // namespace lgpu::gpu

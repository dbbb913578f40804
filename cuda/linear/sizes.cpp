#include "cuda/linear/sizes.h"

#include <algorithm>
#include <bit>

#include "backend/executor.h"
#include "backend/row_table.h"
#include "core/error.h"

namespace lgpu::gpu {
namespace {

constexpr std::size_t kMebi = std::size_t{1} << 20;
constexpr std::size_t kGpuThreads = 1 << 18;  // about what the largest GPUs run at once
constexpr std::size_t kSegmentLanes = 1 << 11;
constexpr std::size_t kLaneElements =
    4;  // at least, in a sweep: each lane reads the state and writes its sums
// Those lanes have many loads under way each, and many sums to write.
constexpr std::size_t kBasisThreads = kGpuThreads / 4, kBasisLaneElements = 32;

std::size_t stored_values(const Dataset& data) {
  return data.is_dense() ? data.rows * data.stride : data.entries;
}

std::vector<Block> cut_blocks(const Dataset& data, std::size_t block_values, std::size_t block_rows) {
  std::vector<Block> blocks;
  for (std::size_t s = 0; s < data.shards.size(); ++s) {
    const Shard& shard = data.shards[s];
    const std::size_t rows = shard.rows.size();
    const std::size_t values =
        data.is_dense() ? rows * data.stride : std::min(shard.entries, rows * data.columns());
    if (blocks.empty() || blocks.back().values + values > block_values ||
        blocks.back().rows.size() + rows > block_rows) {
      blocks.push_back({{s, s}, {shard.rows.first, shard.rows.first}});
    }
    Block& block = blocks.back();
    block.shards.last = s + 1;
    block.rows.last = shard.rows.last;
    block.values += values;
    if (data.columns() > kMostEntries || block.values > kMostEntries) {
      throw DeviceError("the data has more features than a GPU can index. Use fewer than 2^31");
    }
  }
  return blocks;
}

// Adds up the allocations of a CudaExecutor and what is built on it. docs/gpu.md gives the main terms.
class Estimate {
 public:
  Estimate(const Job& job, const GpuGrant& grant, const Granularity& granularity)
      : job_(job),
        layout_(job, granularity),
        real_(job.data->value_bytes()),
        batch_(job.width * job.vector_stride()) {
    job.data->is_dense() ? add_dense() : add_sparse();
    matrix_bytes_ = bytes_;
    constexpr std::size_t kSmallArrays = 6;
    add(job.width * sizeof(ProblemState), kSmallArrays);
    add(3 * job.width * sizeof(InnerProducts));
    add(batch_ * real_, 2);  // the diagonals
    grant.resident ? add(Workspace::kVectors * batch_ * real_) : add(batch_ * real_, 2);
    if (grant.resident && job.block != nullptr) {
      add(job.vector_stride());
      add(2 * job.width * job.block->size() * sizeof(double));
    }
    for (const std::size_t length : {layout_.longest_block(), job.data->columns()}) {
      add(SweepShape::most_lanes(job.width, length) * sizeof(Sums));
      add(SweepShape::most_segments(job.width, length) * sizeof(Sums));
    }
    add(job.vector_stride() * layout_.panel_stride * real_);
    add(job.vector_stride() * layout_.panel_stride * sizeof(double));
    add_rows();
    layout_.takes_subspace_steps() ? add_subspace() : add_hessian();
    if (layout_.sample.rows > 0) add_sample();
  }

  std::size_t bytes() const { return bytes_; }
  std::size_t matrix_bytes() const { return matrix_bytes_; }

 private:
  void add(std::size_t bytes, std::size_t arrays = 1) { bytes_ += arrays * footprint(bytes); }

  void add_rows() {
    add(layout_.longest_block() * layout_.panel_stride * real_);
    for (const Block& block : layout_.blocks) {
      add(block.rows.size() * real_, RowTable<float>::is_weighted(job_) ? 3 : 1);
      add(layout_.row_vectors() * job_.width * block.rows.size() * real_);
    }
  }

  void add_dense() {
    const BlockLayout::Dense& dense = layout_.dense;
    add(stored_values(*job_.data) * real_);
    add(dense.copied_rows * job_.data->stride * sizeof(double));
    if (real_ < sizeof(double)) add(dense.copied_rows * layout_.panel_stride * sizeof(double));
    add(dense.result_values * sizeof(double));
    add(dense.subtotal_values * sizeof(double));
  }

  void add_sparse() {
    constexpr std::size_t kSortingBytes = 21;  // for each entry: five arrays, and a guess at CUB's others
    std::size_t most_values = 0;
    for (const Block& block : layout_.blocks) {
      for (const std::size_t limit : {job_.data->columns(), block.rows.size()})
        add(block.values *
            (layout_.is_compact() && limit <= kMostShortIndices ? sizeof(std::uint16_t) : sizeof(int)));
      add(block.values * real_, 2);
      add(divide_up(block.values, kSegmentEntries) * sizeof(int), 2);
      add((block.rows.size() + 1) * sizeof(int));
      add((job_.data->columns() + 1) * sizeof(int));
      if (layout_.sparse != SparseKernels::kOurs) add(block.values / 32 + 1, 2);  // a guess at cuSPARSE's
      most_values = std::max(most_values, block.values);
    }
    if (layout_.sparse != SparseKernels::kOurs)
      add(std::max(layout_.longest_block(), job_.data->columns()) * sizeof(double), 2);
    add(std::max(most_values * kSortingBytes + (16 << 10),
                 divide_up(most_values, kSegmentEntries) * layout_.panel_stride * sizeof(double)));
  }

  void add_subspace() {
    const std::size_t lanes =
        most_basis_lanes(job_.width, std::max(layout_.longest_block(), job_.data->columns()));
    for (const std::size_t terms : {lanes, job_.width, subtotals_for(lanes) + job_.width})
      add(terms * kBasisTerms * sizeof(double));
  }

  void add_sample() {
    const BlockLayout::Sample& sample = layout_.sample;
    const std::size_t columns = job_.data->columns();
    add((sample.segments + 1) * job_.width * sizeof(double));
    add(job_.width * sample.rows * sizeof(std::size_t));
    add(sample.formed_at_once * sample.rows * sample.stride * real_);
    add(sample.factored_at_once * (columns + kFactorBlock) * sample.stride * real_);
    add(sample.factored_at_once * kFactorBlock * kFactorBlock * real_);
    add(job_.width * columns * sample.stride * real_);
    add(batch_ * real_);
  }

  void add_hessian() {
    const BlockLayout::HessianScratch& scratch = layout_.hessian;
    const std::size_t matrices = job_.width * scratch.stride * scratch.stride;
    add(scratch.groups * job_.width * scratch.group_rows * scratch.stride * real_);
    add(scratch.groups * matrices * real_);
    add(subtotals_for(scratch.groups) * matrices * sizeof(double));
    add(matrices * sizeof(double));
    add((2 * matrices + batch_) * sizeof(double), 2);
    add(batch_ * sizeof(double));
  }

  const Job& job_;
  BlockLayout layout_;
  std::size_t real_, batch_;
  std::size_t bytes_ = 0, matrix_bytes_ = 0;
};

// A product with X' reads a sparse block's panel in no order, so that should stay in the L2 cache. But each
// block also costs a pass over the columns.
std::size_t sparse_block_rows(const Job& job) {
  constexpr std::size_t kCachedBytes = 16 * kMebi;
  const Dataset& data = *job.data;
  const std::size_t row_bytes =
      std::min<std::size_t>(panel_stride_for(job.width) * data.value_bytes(), kWarpLanes * kPackBytes);
  const std::size_t row_entries = data.entries / std::max<std::size_t>(data.rows, 1) + 1;
  return std::max(kCachedBytes / row_bytes, 16 * data.columns() / row_entries);
}

// Where the factors of even a narrow batch would crowd out the rows, the diagonal has to do.
std::size_t sample_rows_for(const GpuShape& shape, double width, const GpuGrant& grant) {
  constexpr double kNarrowBatch = 16, kMostShare = 0.25;
  if (!shape.suits_sampled_hessian(width) ||
      shape.sample_rows() * shape.columns > static_cast<double>(grant.block_values))
    return 0;
  const double rows = (std::min(width, kNarrowBatch) + 1) * shape.columns + shape.sample_rows();
  const auto bytes = static_cast<std::size_t>(rows * shape.columns * shape.value_bytes / kMostShare);
  return grant.has_room_for(bytes) ? static_cast<std::size_t>(shape.sample_rows()) : 0;
}

// Scratch takes up to about 32 bytes for each of the `affordable` values.
Granularity granularity_within(std::size_t affordable, const Job& job, const GpuGrant& grant) {
  const Dataset& data = *job.data;
  const std::size_t sparse_block = std::max(16 * data.columns(), affordable);
  const GpuShape shape = shape_for_gpu(data);
  const auto width = static_cast<double>(job.width);
  const bool few_columns = shape.suits_whole_hessian(width);
  const bool may_factor = grant.may_factor && job.has_rows_for_hessian();
  const bool suits_library = !data.is_dense() && job.width == 1 && !few_columns;
  return {.block_values = std::min(data.is_dense() ? 256 * kMebi : sparse_block, grant.block_values),
          .scratch_values = std::min(std::max(stored_values(data) / 16, 16 * kMebi), affordable),
          .factors = may_factor && few_columns,
          // Small products take no longer than their launch. The proof in a block rests on Hessian products.
          .coarse = job.width * stored_values(data) >= 4 * kMebi && job.block == nullptr,
          .block_rows = data.is_dense() ? SIZE_MAX : sparse_block_rows(job),
          .sparse = suits_library ? SparseKernels::kBoth : SparseKernels::kOurs,
          .sample_rows = may_factor && !few_columns ? sample_rows_for(shape, width, grant) : 0};
}

}  // namespace

// Granularity sets the order of sums, so it depends on the GPU's memory only where that is short.
Granularity choose_granularity(const Job& job, const GpuGrant& grant) {
  for (std::size_t affordable = 64 * kMebi;; affordable /= 4) {
    const Granularity granularity = granularity_within(affordable, job, grant);
    const bool scratch_is_minor = grant.has_room_for(256 * affordable);
    if (scratch_is_minor || grant.has_room_for(Estimate(job, grant, granularity).bytes())) return granularity;
  }
}

std::size_t panel_stride_for(std::size_t problems) {
  return problems == 1 ? 1 : round_up(problems, problems <= 4 ? 4 : problems <= 32 ? 8 : 16);
}

BlockLayout::BlockLayout(const Job& job, const Granularity& granularity)
    : panel_stride(panel_stride_for(job.width)), sparse(granularity.sparse) {
  constexpr std::size_t kMostBatches = 1 << 15;  // in one call of cuBLAS
  constexpr std::size_t kLeastTeamRows = 16;     // beside which a team's result is little
  const Dataset& data = *job.data;
  blocks = cut_blocks(data, granularity.block_values,
                      std::min(granularity.block_rows, granularity.block_values / panel_stride));
  const std::size_t rows = std::max<std::size_t>(longest_block(), 1);
  const auto as_many_as_fit = [&](std::size_t values_each, std::size_t wanted) {
    return std::max<std::size_t>(std::min(granularity.scratch_values / values_each, wanted), 1);
  };
  if (data.is_dense()) {
    const std::size_t lanes =
        std::bit_ceil(divide_up(data.stride * data.value_bytes(), kHeldPacks * kPackBytes));
    if (lanes <= kMostLanes) {
      dense.team_lanes = static_cast<unsigned>(lanes);
      dense.teams = as_many_as_fit(data.stride, std::min(kGpuThreads / lanes, rows / kLeastTeamRows));
    }
    const std::size_t result = data.stride * panel_stride;
    if (job.width > 1 || dense.teams == 0) {
      // A group's result is written and read again, which should be little beside reading its rows.
      dense.group_rows =
          std::clamp<std::size_t>(32 * std::min(panel_stride, data.stride), kGroupRows, 16 * kGroupRows);
      dense.groups = as_many_as_fit(result, std::min(divide_up(rows, dense.group_rows), kMostBatches));
      dense.copied_rows = as_many_as_fit(data.stride + panel_stride, rows);
      if (dense.copied_rows < rows && dense.copied_rows > dense.group_rows)
        dense.copied_rows -= dense.copied_rows % dense.group_rows;
    }
    dense.result_values = std::max(dense.teams * data.stride, dense.groups * result);
    dense.subtotal_values =
        std::max(subtotals_for(dense.teams) * data.stride, subtotals_for(dense.groups) * result);
  }
  const std::size_t stride = data.is_dense() ? data.stride : round_up(data.columns(), Dataset::kStrideUnit);
  if (granularity.sample_rows > 0 && !granularity.factors) {
    constexpr std::size_t kLeastSegmentRows = 32, kMostSegments = 2048;
    sample = {.rows = granularity.sample_rows,
              .stride = stride,
              .segment_rows = std::max(data.rows / kMostSegments, kLeastSegmentRows)};
    for (const Block& block : blocks) sample.segments += divide_up(block.rows.size(), sample.segment_rows);
    sample.factored_at_once = as_many_as_fit((data.columns() + kFactorBlock) * stride / 2, job.width);
    sample.formed_at_once = as_many_as_fit(sample.rows * stride, sample.factored_at_once);
  }
  if (granularity.factors) {
    hessian.stride = stride;
    hessian.group_rows = std::min(kGroupRows, rows);
    hessian.groups = as_many_as_fit(job.width * hessian.group_rows * hessian.stride,
                                    std::min(divide_up(rows, hessian.group_rows), kMostBatches / job.width));
  }
}

std::size_t BlockLayout::longest_block() const {
  std::size_t longest = 0;
  for (const Block& block : blocks) longest = std::max(longest, block.rows.size());
  return longest;
}

SweepShape::SweepShape(std::size_t problems, std::size_t longest_vector) {
  const std::size_t wanted =
      std::max<std::size_t>(std::min(longest_vector / kLaneElements, kGpuThreads / problems), 1);
  segments = static_cast<std::uint32_t>(divide_up(wanted, kSegmentLanes));
  lanes = static_cast<std::uint32_t>(segments * round_up(divide_up(wanted, segments), kWarpLanes));
}

std::size_t SweepShape::most_segments(std::size_t width, std::size_t longest_vector) {
  return std::min(width * (longest_vector / kLaneElements + 1), kGpuThreads) / kSegmentLanes + width;
}

std::size_t SweepShape::most_lanes(std::size_t width, std::size_t longest_vector) {
  return std::min(width * (longest_vector / kLaneElements + 1), kGpuThreads) +
         most_segments(width, longest_vector) * kWarpLanes;
}

std::size_t basis_lanes(std::size_t problems, std::size_t length) {
  return std::max<std::size_t>(std::min(length / kBasisLaneElements, kBasisThreads / problems), 1);
}

std::size_t most_basis_lanes(std::size_t width, std::size_t longest_vector) {
  return std::max(std::min(width * (longest_vector / kBasisLaneElements), kBasisThreads), width);
}

std::size_t subtotals_for(std::size_t vectors) {
  constexpr std::size_t kAtOnce = 32;
  return vectors <= kAtOnce ? 0 : divide_up(vectors, kAtOnce);
}

std::size_t matrix_bytes(const Job& job, const Granularity& granularity) {
  return Estimate(job, {}, granularity).matrix_bytes();
}

std::size_t needed_bytes(const Job& job, const GpuGrant& grant) {
  return std::max(Estimate(job, grant, choose_granularity(job, grant)).bytes(), kSelfCheckBytes);
}

}  // namespace lgpu::gpu

#include "linear/packed_set.h"

#include <algorithm>

#include "comm/communicator.h"
#include "data/gpu_packing.h"
#include "linear/rank_packing.h"

namespace lgpu {

PackedSet::PackedSet(const TrainingSet& set, const TrainOptions& options,
                     FunctionRef<bool(double)> suits_single) {
  set.rows.restore();
  const Survey expected = survey(set.rows);
  const int threads = threads_for_data(set.rows.rows(), expected.entries, options.threads);
  const Survey of_all = survey_of_all(expected, set.part);
  const bool single = of_all.entries >= kLeastSingleEntries && suits_single(of_all.sum_of_squares);
  const Precision precision = single ? Precision::kSingle : Precision::kDouble;
  if (set.part.ranks != nullptr) {
    kept_ = std::make_shared<Dataset>(pack_part(set.rows, expected, {precision, threads}, set.part));
  } else if (set.on_gpu.array != nullptr) {
    packing_ = std::make_unique<GpuPacking>(set.on_gpu, set.rows, PackOptions{precision, threads});
  } else if (set.kept != nullptr) {
    kept_ = set.kept->find_or_make<Dataset>(
        static_cast<int>(precision),
        {options.bias, options.regularize_bias ? 1.0 : 0.0, static_cast<double>(threads)},
        [&] { return pack(set.rows, expected, precision, threads); });
  } else {
    packing_ = begin_packing(set.rows, expected, {precision, threads});
  }
  job_ = {.data = kept_ ? kept_.get() : &packing_->data(),
          .labels = set.labels,
          .threads = threads,
          .row_weights = set.row_weights,
          .folds = set.folds,
          .packing = packing_.get(),
          .part = set.part};
  const auto rows = static_cast<double>(set.rows.rows());
  const double all_rows = set.part.is_cut(Partition::kRows) ? set.part.ranks->sum_of(rows) : rows;
  job_.row_share = rows / all_rows;
  row_squares_ = (set.block != nullptr ? set.block->other_squares : of_all.sum_of_squares) / all_rows;
  if (set.block == nullptr) return;
  block_ = set.block->packed_by(job_.data->map);
  job_.block = &block_;
  if (block_.last_is_free) job_.free_column = block_.columns.back().number;
}

void PackedSet::pack_all() {
  if (packing_ && GpuPacking::from(packing_.get()) == nullptr) packing_->pack_all();
}

double largest_row_weight(const TrainingSet& set) {
  const double own =
      set.row_weights.empty() ? 1 : *std::max_element(set.row_weights.begin(), set.row_weights.end());
  return set.part.ranks != nullptr ? set.part.ranks->most_of(own) : own;
}

}  // namespace lgpu

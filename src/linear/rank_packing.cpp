#include "linear/rank_packing.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "comm/communicator.h"

namespace lgpu {
namespace {

std::unique_ptr<Packing> begin_alike(RowSource& rows, const Survey& own, PackOptions& options,
                                     const RankPart& part) {
  Communicator& ranks = *part.ranks;
  const double cells = static_cast<double>(ranks.sum_of(rows.rows())) * static_cast<double>(rows.columns());
  if (suits_dense(survey_of_all(own, part), cells)) return begin_dense(rows, own, options);
  options.add_other_counts = [&](std::span<std::uint16_t> counts) {
    std::vector<std::uint32_t> sums(counts.begin(), counts.end());
    ranks.sum(std::span(sums), kSetup);
    std::transform(sums.begin(), sums.end(), counts.begin(), [](std::uint32_t sum) {
      return std::min<std::uint32_t>(sum, std::numeric_limits<std::uint16_t>::max());
    });
  };
  return begin_sparse(rows, own, options);
}

}  // namespace

Survey survey_of_all(const Survey& own, const RankPart& part) {
  if (part.ranks == nullptr) return own;
  return {part.ranks->sum_of(own.entries), part.ranks->sum_of(own.sum_of_squares)};
}

Dataset pack_part(RowSource& rows, const Survey& own, PackOptions options, const RankPart& part) {
  const std::unique_ptr<Packing> packing = part.is_cut(Partition::kRows)
                                               ? begin_alike(rows, own, options, part)
                                               : begin_packing(rows, own, options);
  Dataset data = std::move(*packing).finish();
  data.sum_of_squares = part.ranks->sum_of(data.sum_of_squares);
  return data;
}

}  // namespace lgpu

#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/observer.h"
#include "rescore/psm_table.h"

namespace lgpu::rescore {

inline constexpr std::size_t kNoSuchName = -1;

// The place of each name among those known, in another letter case if need be. A name that repeats takes the
// next place that has it.
std::vector<std::size_t> match_names(std::span<const std::string> names, std::span<const std::string> known);

// What takes the place of a feature that is NaN or infinite.
enum class GapFilling {
  kZero,
  kImpute,  // the mean of the column's finite values; for an infinity, the nearest of them
};

// Warns once, with the count for each feature.
void fill_gaps(PsmTable& table, GapFilling filling, int threads, Observer& observer);

enum class Scaling { kNone, kStandard, kUnitRange };

// normalised = (raw - offset) / scale
struct Normalisation {
  std::vector<double> offsets, scales;

  // These keep every score as it is.
  Weights to_raw(Weights normalised) const;
  Weights from_raw(Weights raw) const;
};

Normalisation normalise(FeatureMatrix& matrix, Scaling scaling, int threads);

// The feature's name, if it is a single one.
std::string describe_direction(const PsmTable& table, const Weights& direction);

inline double score_of(const FeatureMatrix& matrix, std::size_t row, const Weights& weights) {
  const float* values = matrix.row(row);
  double score = 0;
#pragma omp simd reduction(+ : score)
  for (std::size_t j = 0; j < weights.size(); ++j) score += weights[j] * values[j];
  return score;
}

}  // namespace lgpu::rescore

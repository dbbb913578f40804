#include "rescore/features.h"

#include <fmt/format.h>

#include <cmath>
#include <unordered_map>

#include "core/text.h"
#include "rescore/row_lists.h"

namespace lgpu::rescore {
namespace {

// Of a column's finite values, after subtracting a centre.
struct Moments {
  double count = 0, sum = 0, squares = 0;
  double least = INFINITY, most = -INFINITY;

  void add(const Moments& other) {
    *this = {count + other.count, sum + other.sum, squares + other.squares, std::min(least, other.least),
             std::max(most, other.most)};
  }
  double mean() const { return sum / count; }
};

std::vector<Moments> column_moments(const FeatureMatrix& matrix, const std::vector<double>& centres,
                                    int threads) {
  std::vector<std::vector<Moments>> parts(divide_up(matrix.rows, kPartRows));
  for_each_part(matrix.rows, threads, [&](std::size_t part, Range rows) {
    std::vector<Moments>& columns = parts[part] = std::vector<Moments>(matrix.features);
    for (std::size_t row = rows.first; row < rows.last; ++row) {
      for (std::size_t j = 0; j < columns.size(); ++j) {
        const double value = matrix.row(row)[j] - centres[j];
        if (std::isfinite(value)) columns[j].add({1, value, value * value, value, value});
      }
    }
  });
  std::vector<Moments> total(matrix.features);
  for (const std::vector<Moments>& part : parts) {
    for (std::size_t j = 0; j < total.size(); ++j) total[j].add(part[j]);
  }
  return total;
}

}  // namespace

std::vector<std::size_t> match_names(std::span<const std::string> names, std::span<const std::string> known) {
  std::vector<std::size_t> matches(names.size(), kNoSuchName);
  std::vector<bool> taken(known.size());
  for (const bool exactly : {true, false}) {
    const auto key = [&](const std::string& name) { return exactly ? name : lower_case(name); };
    std::unordered_map<std::string, std::vector<std::size_t>> places;
    for (std::size_t j = known.size(); j-- > 0;) {
      if (!taken[j]) places[key(known[j])].push_back(j);
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
      std::vector<std::size_t>& left = places[key(names[i])];
      if (matches[i] != kNoSuchName || left.empty()) continue;
      taken[matches[i] = left.back()] = true;
      left.pop_back();
    }
  }
  return matches;
}

std::string describe_direction(const PsmTable& table, const Weights& direction) {
  const auto is_used = [](double weight) { return weight != 0; };
  if (std::count_if(direction.begin(), direction.end() - 1, is_used) != 1) return "the default direction";
  const auto used = std::find_if(direction.begin(), direction.end(), is_used);
  return (*used < 0 ? "minus " : "") + quote(table.feature_names[used - direction.begin()]);
}

void fill_gaps(PsmTable& table, GapFilling filling, int threads, Observer& observer) {
  if (!table.has_gaps) return;
  FeatureMatrix& matrix = table.matrix;
  const std::vector<Moments> columns = column_moments(matrix, std::vector<double>(matrix.features), threads);
  for_each_row(matrix.rows, threads, [&](std::size_t row) {
    for (std::size_t j = 0; j < columns.size(); ++j) {
      float& value = matrix.row(row)[j];
      if (std::isfinite(value)) continue;
      const Moments& column = columns[j];
      const double imputed = std::isnan(value) ? column.mean() : value > 0 ? column.most : column.least;
      value = filling == GapFilling::kZero || column.count == 0 ? 0 : static_cast<float>(imputed);
    }
  });
  table.has_gaps = false;

  std::string counts;
  for (std::size_t j = 0; j < columns.size(); ++j) {
    const std::size_t gaps = matrix.rows - static_cast<std::size_t>(columns[j].count);
    if (gaps > 0)
      counts += fmt::format("{} {} in {}", counts.empty() ? ":" : ",", gaps, quote(table.feature_names[j]));
  }
  observer.warn(
      (filling == GapFilling::kZero
           ? "missing or infinite values were replaced by 0 (--impute takes the column's mean or extremes)"
           : "missing values were replaced by the column's mean, and infinite ones by its extremes") +
      counts);
}

Weights Normalisation::to_raw(Weights normalised) const {
  for (std::size_t j = 0; j < scales.size(); ++j)
    normalised.back() -= (normalised[j] /= scales[j]) * offsets[j];
  return normalised;
}

Weights Normalisation::from_raw(Weights raw) const {
  for (std::size_t j = 0; j < scales.size(); ++j) {
    raw.back() += raw[j] * offsets[j];
    raw[j] *= scales[j];
  }
  return raw;
}

Normalisation normalise(FeatureMatrix& matrix, Scaling scaling, int threads) {
  Normalisation result{std::vector<double>(matrix.features), std::vector<double>(matrix.features, 1)};
  if (scaling == Scaling::kNone || matrix.rows == 0) return result;
  // Centring on the first row keeps a large mean from swamping the variance.
  result.offsets.assign(matrix.row(0), matrix.row(0) + matrix.features);
  const std::vector<Moments> columns = column_moments(matrix, result.offsets, threads);
  for (std::size_t j = 0; j < columns.size(); ++j) {
    const Moments& column = columns[j];
    const bool standard = scaling == Scaling::kStandard;
    const double scale = standard ? std::sqrt(column.squares / column.count - column.mean() * column.mean())
                                  : column.most - column.least;
    result.offsets[j] += standard ? column.mean() : column.least;
    if (scale > 0) result.scales[j] = scale;
  }
  for_each_row(matrix.rows, threads, [&](std::size_t row) {
    float* values = matrix.row(row);
    for (std::size_t j = 0; j < columns.size(); ++j) {
      values[j] = static_cast<float>((values[j] - result.offsets[j]) / result.scales[j]);
    }
  });
  return result;
}

}  // namespace lgpu::rescore

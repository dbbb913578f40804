#include "data/heavy_columns.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <unordered_map>

#include "core/buffer.h"
#include "data/accurate_dot.h"
#include "data/plain_rows.h"

namespace lgpu {
namespace {

using Values = std::array<double, Rotation::kMostColumns>;

// Returns the row's values in these columns, and calls visit(entry) for each of its other entries.
template <class Visit>
Values split_row(const RowBlock& block, std::size_t row, std::span<const std::uint32_t> columns,
                 const Visit& visit) {
  Values values;
  std::size_t e = block.starts[row];
  const std::size_t end = block.starts[row + 1];
  for (std::size_t m = 0; m < columns.size(); ++m) {
    for (; e < end && block.columns[e] < columns[m]; ++e) visit(e);
    values[m] = e < end && block.columns[e] == columns[m] ? block.values[e++] : 0;
  }
  for (; e < end; ++e) visit(e);
  return values;
}

// Returns the number of rows that it has shown.
std::size_t scan_sample(const RowSource& source, Range rows, Look look, RowSource::Visitor visit) {
  constexpr std::size_t kRowsPerPlace = 4, kLeastPlaces = 16, kMostPlaces = 256, kEnoughEntries = 1 << 19;
  std::size_t entries = 1;  // of one place
  source.scan({rows.first, std::min(rows.first + kRowsPerPlace, rows.last)},
              [&](const RowBlock& block) { entries += block.starts[block.rows] - block.starts[0]; });
  const std::size_t places = std::clamp(kEnoughEntries / entries, kLeastPlaces, kMostPlaces);
  if (look == Look::kAllRows || rows.size() <= kRowsPerPlace * places) {
    source.scan(rows, visit);
    return rows.size();
  }
  for (std::size_t place = 0; place < places; ++place) {
    const std::size_t first = rows.first + even_part(rows.size(), places, place).first;
    source.scan({first, first + kRowsPerPlace}, visit);
  }
  return kRowsPerPlace * places;
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// Such a column is parallel to no frequent one. Mixed with those, it would become so wherever its own rows
// lose their curvature.
bool is_rare(const std::vector<double>& column) {
  return 16 * static_cast<std::size_t>(std::count(column.begin(), column.end(), 0.0)) > 15 * column.size();
}

// One-sided Jacobi, which keeps its accuracy however much the columns' sizes differ. It turns the first
// `count` columns until they are orthogonal, and the rows of the rotation with them.
void orthogonalise(std::vector<std::vector<double>>& columns, std::size_t count, Rotation& rotation) {
  constexpr int kMostSweeps = 12;
  constexpr double kOrthogonal = 1e-3;  // a cosine; the sample tells no more
  std::vector<bool> rare(count);
  for (std::size_t a = 0; a < count; ++a) rare[a] = is_rare(columns[a]);
  for (int sweep = 0, turns = 1; sweep < kMostSweeps && turns > 0; ++sweep) {
    turns = 0;
    for (std::size_t a = 0; a < count; ++a) {
      for (std::size_t b = 0; b < a; ++b) {
        if (rare[a] != rare[b]) continue;
        const double aa = dot(columns[a], columns[a]), bb = dot(columns[b], columns[b]);
        const double ab = dot(columns[a], columns[b]);
        if (!(std::abs(ab) > kOrthogonal * std::sqrt(aa) * std::sqrt(bb))) continue;
        const double ratio = (bb - aa) / (2 * ab);
        const double tangent = std::copysign(1.0, ratio) / (std::abs(ratio) + std::hypot(1.0, ratio));
        const double cosine = 1 / std::hypot(1.0, tangent), sine = cosine * tangent;
        const auto turn = [&](double* x, double* y, std::size_t length) {
          for (std::size_t i = 0; i < length; ++i) {
            const double turned = cosine * x[i] - sine * y[i];
            y[i] = sine * x[i] + cosine * y[i];
            x[i] = turned;
          }
        };
        turn(columns[a].data(), columns[b].data(), columns[a].size());
        turn(&rotation.matrix[a * rotation.size()], &rotation.matrix[b * rotation.size()], rotation.size());
        ++turns;
      }
    }
  }
}

}  // namespace

// Those that stand out above 1 and above all but a few others. Data of few columns is solved with its whole
// Hessian, so there only sizes that strain the precision count.
std::vector<std::uint32_t> find_heavy_columns(const RowSource& source, Range rows, Look look) {
  constexpr std::size_t kFewColumns = 64, kMost = Rotation::kMostColumns - 1;
  constexpr double kStandingOut = 16;  // in mean squares
  constexpr double kLeastOfFew = 1e5;
  const double least = source.columns() <= kFewColumns ? kLeastOfFew : kStandingOut;
  // A hash table is only for very many columns, as it can take a tenth of a short training.
  constexpr std::size_t kMostTabled = 1 << 16;
  std::vector<double> table(source.columns() <= kMostTabled ? source.columns() : 0);
  std::unordered_map<std::uint32_t, double> squares;
  const auto sampled = static_cast<double>(scan_sample(source, rows, look, [&](const RowBlock& block) {
    for (std::size_t e = block.starts[0]; e < block.starts[block.rows]; ++e) {
      const double square = block.values[e] * block.values[e];
      if (square > least / 4) (table.empty() ? squares[block.columns[e]] : table[block.columns[e]]) += square;
    }
  }));
  std::vector<std::pair<double, std::uint32_t>> ranked;
  ranked.reserve(squares.size());
  for (const auto& [column, sum] : squares) ranked.emplace_back(sum, column);
  for (std::uint32_t column = 0; column < table.size(); ++column) {
    if (table[column] > 0) ranked.emplace_back(table[column], column);
  }
  const std::size_t kept = std::min(ranked.size(), kMost + 1);
  std::partial_sort(ranked.begin(), ranked.begin() + kept, ranked.end(), std::greater());
  ranked.resize(kept);
  for (auto& [sum, column] : ranked) {
    if (!(sum < std::sqrt(std::numeric_limits<double>::max()))) return {};  // the solvers will overflow
    sum /= sampled;
  }
  const double threshold = std::max(least, ranked.size() > kMost ? kStandingOut * ranked[kMost].first : 0);
  std::vector<std::uint32_t> heavy;
  for (const auto& [mean_square, column] : ranked) {
    if (mean_square > threshold) heavy.push_back(column);
  }
  std::sort(heavy.begin(), heavy.end());
  return heavy;
}

void Rotation::rotate_values(const double* x, double* z) const {
  for (std::size_t a = 0; a < size(); ++a) z[a] = accurate_dot(&matrix[a * size()], x, size());
}

double Rotation::relative_error() const {
  return kMostRoundoffs * std::numeric_limits<double>::epsilon() / 2;
}

// The inverse of restore_weights().
void Rotation::rotate_weights(double* weights, std::size_t stride) const {
  const std::size_t turned = size() - (last_is_free ? 1 : 0);
  Values before;
  for (std::size_t m = 0; m < size(); ++m) before[m] = weights[columns[m] * stride];
  for (std::size_t a = 0; a < turned; ++a) {
    const double weight = weights[columns[a] * stride] =
        accurate_dot(&matrix[a * size()], before.data(), turned);
    if (last_is_free) weights[columns.back() * stride] -= at(a, turned) * weight;
  }
}

// w = T' (the rotated weights)
void Rotation::restore_weights(double* weights, std::size_t stride) const {
  Values rotated, column;
  for (std::size_t a = 0; a < size(); ++a) rotated[a] = weights[columns[a] * stride];
  for (std::size_t m = 0; m < size(); ++m) {
    for (std::size_t a = 0; a < size(); ++a) column[a] = at(a, m);
    weights[columns[m] * stride] = accurate_dot(column.data(), rotated.data(), size());
  }
}

Rotation find_rotation(const RowSource& source, Range rows, Bias bias, Look look) {
  Rotation rotation{find_heavy_columns(source, rows, look), {}, bias == Bias::kFree};
  const auto last = static_cast<std::uint32_t>(source.columns() - 1);
  const bool needs_bias =
      rotation.columns.empty() ? bias == Bias::kFree : bias != Bias::kNone && rotation.columns.back() != last;
  if (needs_bias) rotation.columns.push_back(last);
  const std::size_t size = rotation.size();
  rotation.matrix.resize(size * size);
  for (std::size_t a = 0; a < size; ++a) rotation.matrix[a * size + a] = 1;
  if (size < 2) return rotation;

  std::vector<std::vector<double>> sample(size);  // by column
  scan_sample(source, rows, Look::kSample, [&](const RowBlock& block) {
    for (std::size_t i = 0; i < block.rows; ++i) {
      const Values values = split_row(block, i, rotation.columns, [](std::size_t) {});
      for (std::size_t m = 0; m < size; ++m) sample[m].push_back(values[m]);
    }
  });
  const std::size_t turned = size - (rotation.last_is_free ? 1 : 0);
  const double bias_squares = rotation.last_is_free ? dot(sample.back(), sample.back()) : 0;
  for (std::size_t a = 0; a < turned && bias_squares > 0; ++a) {
    if (is_rare(sample[a])) continue;
    const double mean = dot(sample[a], sample.back()) / bias_squares;
    for (std::size_t i = 0; i < sample[a].size(); ++i) sample[a][i] -= mean * sample.back()[i];
    rotation.matrix[a * size + turned] = -mean;
  }
  orthogonalise(sample, turned, rotation);
  return rotation;
}

void RotatedRows::scan(Range rows, Visitor visit) const {
  if (rotation_.size() == 1 && rotation_.last_is_free) return source_.scan(rows, visit);
  BlockBuilder builder(visit);
  source_.scan(rows, [&](const RowBlock& block) {
    for (std::size_t i = 0; i < block.rows; ++i) {
      Values rotated;
      rotation_.rotate_values(split_row(block, i, rotation_.columns, [](std::size_t) {}).data(),
                              rotated.data());
      std::size_t added = 0;  // of the rotated values
      const auto add_rotated_before = [&](std::size_t column) {
        for (; added < rotation_.size() && rotation_.columns[added] < column; ++added)
          builder.add(rotation_.columns[added], rotated[added]);
      };
      split_row(block, i, rotation_.columns, [&](std::size_t e) {
        add_rotated_before(block.columns[e]);
        builder.add(block.columns[e], block.values[e]);
      });
      add_rotated_before(columns());
      builder.end_row();
    }
  });
  builder.flush();
}

double Magnitudes::largest_terms(const Rotation& rotation, std::size_t axis) const {
  double sum = 0;
  for (std::size_t m = 0; m < rotation.size(); ++m) sum += std::abs(rotation.at(axis, m)) * largest[m];
  return sum;
}

Magnitudes measure_magnitudes(const RowSource& source, Range rows, const Rotation& rotation, int threads,
                              double* rotated) {
  const std::size_t size = rotation.size();
  const Magnitudes none{std::vector<double>(size), std::vector<double>(size)};
  const auto take_in = [&](std::vector<double>& largest, const double* values) {
    for (std::size_t m = 0; m < size; ++m) largest[m] = std::max(largest[m], std::abs(values[m]));
  };
  std::vector<Magnitudes> parts(threads);
  parallel_for(threads, parts.size(), [&](std::size_t part) {
    const Range own = even_part(rows.size(), parts.size(), part);
    Magnitudes found = none;
    std::size_t row = own.first;
    source.scan({rows.first + own.first, rows.first + own.last}, [&](const RowBlock& block) {
      for (std::size_t i = 0; i < block.rows; ++i) {
        double squares = 0;
        const Values values = split_row(block, i, rotation.columns,
                                        [&](std::size_t e) { squares += block.values[e] * block.values[e]; });
        Values scratch;
        double* turned = rotated != nullptr ? rotated + size * row++ : scratch.data();
        rotation.rotate_values(values.data(), turned);
        take_in(found.largest, values.data());
        take_in(found.largest_rotated, turned);
        found.other_squares += squares;
      }
    });
    parts[part] = std::move(found);
  });
  Magnitudes all = none;
  for (const Magnitudes& part : parts) {
    take_in(all.largest, part.largest.data());
    take_in(all.largest_rotated, part.largest_rotated.data());
    all.other_squares += part.other_squares;
  }
  return all;
}

}  // namespace lgpu

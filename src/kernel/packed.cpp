#include "kernel/packed.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "core/threads.h"
#include "data/precision.h"
#include "kernel/simd.h"

namespace lgpu::kernel {
namespace {

constexpr double kLeastDenseFill = 0.3;
constexpr std::size_t kLookUpCost = 32;  // of a precomputed value: too little to cache it
constexpr std::size_t kEntriesPerThread = 1 << 17;

void for_each_row(std::size_t rows, int threads, FunctionRef<void(std::size_t)> visit) {
  constexpr std::size_t kPartsPerThread = 8;
  const std::size_t parts = kPartsPerThread * threads;
  parallel_for_brief(threads, parts, [&](std::size_t part) {
    const Range range = even_part(rows, parts, part);
    for (std::size_t i = range.first; i < range.last; ++i) visit(i);
  });
}

// The error of a dot product, or of a distance from norms, grows with the norms.
void choose_precision(Packed& packed, double largest_norm, double allowed_rounding) {
  constexpr double kMostForSingle = 1e-4;
  constexpr double kMostWithoutSubtracting = 1e-8;
  constexpr double kSingleRange = 1e15;
  const Function& function = packed.function;
  const double argument = function.gamma * largest_norm + std::abs(function.coef0);
  double growth = 1 + argument;
  packed.largest_value = 1;
  if (function.kind == Kind::kRbf) {
    growth = 1 + 2 * function.gamma * largest_norm;
  } else if (function.kind == Kind::kLinear || function.kind == Kind::kPrecomputed) {
    growth = packed.largest_value = largest_norm;
  } else if (function.kind == Kind::kPolynomial) {
    packed.largest_value = std::pow(argument, function.degree);
    growth = (1.0 + function.degree) * packed.largest_value;
  }
  const double single_rounding = growth * std::numeric_limits<float>::epsilon() / 2;
  packed.single = suits_single({single_rounding, kSingleRange}, std::min(allowed_rounding, kMostForSingle),
                               {largest_norm, packed.largest_value});
  if (function.kind == Kind::kPrecomputed && packed.width > 1 << std::numeric_limits<float>::digits)
    packed.single = false;  // see View::norms
  packed.rounding = packed.single ? single_rounding : growth * std::numeric_limits<double>::epsilon() / 2;
  packed.subtracts =
      function.kind == Kind::kRbf && !packed.single && !(packed.rounding <= kMostWithoutSubtracting);
  if (packed.subtracts) packed.rounding = kMostWithoutSubtracting;
}

std::vector<std::uint32_t> used_columns(std::span<const Row> rows, Communicator& ranks) {
  std::vector<std::uint32_t> used;
  for (const Row& row : rows) {
    for (std::size_t e = 0; e < row.size; ++e) {
      if (row.values[e] != 0) used.push_back(row.columns[e]);
    }
  }
  const auto make_distinct = [&] {
    std::sort(used.begin(), used.end());
    used.erase(std::unique(used.begin(), used.end()), used.end());
  };
  make_distinct();
  used = ranks.gather<std::uint32_t>(used);
  make_distinct();
  return used;
}

struct RowMeasure {
  std::size_t entries = 0;  // that are not 0
  double norm = 0;          // squared; of a precomputed kernel's row, its largest magnitude
};

RowMeasure measure(const Row& row, Kind kind) {
  if (kind == Kind::kPrecomputed) {
    double largest = 0;
    for (std::size_t e = 1; e < row.size; ++e) largest = std::max(largest, std::abs(row.values[e]));
    return {row.size, largest};
  }
  // By bits, since a comparison would become a branch that cannot be foreseen.
  std::size_t entries = 0;
  for (std::size_t e = 0; e < row.size; ++e) {
    const std::uint64_t magnitude = std::bit_cast<std::uint64_t>(row.values[e]) << 1;
    entries += (magnitude | -magnitude) >> 63;
  }
  const std::uint32_t starts[] = {0, static_cast<std::uint32_t>(row.size)};
  return {entries, sum_of_squares({1, starts, row.columns, row.values})};
}

// If there are `used` columns, they are numbered by their places there.
template <class T>
void fill(Packed& packed, std::span<const Row> rows, std::span<const RowMeasure> measures,
          std::span<const std::uint32_t> used, int threads) {
  packed.values = Buffer<std::byte>(packed.entries() * sizeof(T));
  packed.norms = Buffer<std::byte>(rows.size() * sizeof(T));
  T* const values = reinterpret_cast<T*>(packed.values.data());
  T* const norms = reinterpret_cast<T*>(packed.norms.data());
  for_each_row(rows.size(), threads, [&](std::size_t i) {
    const Row row = rows[i];
    norms[i] = static_cast<T>(packed.function.kind == Kind::kPrecomputed ? row.values[0] : measures[i].norm);
    std::size_t next = packed.is_dense() ? i * packed.width : packed.starts[i];
    if (packed.is_dense() && used.empty() && row.size == packed.width) {
      std::copy_n(row.values, row.size, values + next);
      return;
    }
    for (std::size_t e = 0; e < row.size; ++e) {
      if (row.values[e] == 0) continue;
      std::size_t column = row.columns[e];
      if (!used.empty()) column = std::lower_bound(used.begin(), used.end(), column) - used.begin();
      if (!packed.is_dense()) packed.columns[next] = static_cast<std::uint32_t>(column);
      values[packed.is_dense() ? next + column : next++] = static_cast<T>(row.values[e]);
    }
  });
}

// What all values may be multiples of, as pixels, counts and indicators are: the least in a sample, with the
// digits that the largest gives. It is 0 if the sample has only zeros.
double guess_unit(std::span<const Row> rows, Communicator& ranks) {
  constexpr std::size_t kSampledRows = 128;
  double least = HUGE_VAL, largest = 0;
  for (std::size_t i = 0; i < rows.size(); i += divide_up(rows.size(), kSampledRows)) {
    for (const double value : std::span(rows[i].values, rows[i].size)) {
      least = std::min(least, value != 0 ? std::abs(value) : HUGE_VAL);
      largest = std::max(largest, std::abs(value));
    }
  }
  least = ranks.least_of(least);
  largest = ranks.most_of(largest);
  return largest > 0 ? largest / std::round(largest / least) : 0;
}

// Squared, and in units.
struct RoundedRow {
  double norm, distance;  // from the given row
};

RoundedRow round_to_multiples(const Row& row, double unit, std::int16_t* out) {
  constexpr double kRounder = 0x1.8p52;  // its last bit is 1, and std::round() would be a call
  const double per_unit = 1 / unit;
  const auto round_all = [&](const auto& column_of) {
    double norm = 0, distance = 0;
#pragma omp simd simdlen(8) reduction(+ : norm, distance)
    for (std::size_t e = 0; e < row.size; ++e) {
      const double exact = row.values[e] * per_unit, whole = (exact + kRounder) - kRounder;
      out[column_of(e)] = static_cast<std::int16_t>(whole);
      norm += whole * whole;
      distance += (exact - whole) * (exact - whole);
    }
    return RoundedRow{norm, distance};
  };
  if (row.size > 0 && row.columns[row.size - 1] == row.size - 1) return round_all(std::identity());
  return round_all([&](std::size_t e) { return row.columns[e]; });
}

// Stores dense float32 rows as multiples of a unit, if that changes no dot product by more than float32's
// rounding may. Returns whether it has.
bool fill_with_multiples(Packed& packed, std::span<const Row> rows, double largest_norm, int threads,
                         Communicator& ranks) {
  constexpr std::size_t kLeastWidth = 64;  // below it, the kernel function takes much of the time
  constexpr double kMostNorm = 1e9;  // in units. It bounds every multiple, and every partial dot product
  const Kind kind = packed.function.kind;
  if (!packed.single || !packed.is_dense() || packed.width < kLeastWidth) return false;
  if (kind == Kind::kLinear || kind == Kind::kPrecomputed) return false;
  const double unit = guess_unit(rows, ranks), norm_in_units = largest_norm / (unit * unit);
  if (!(norm_in_units <= kMostNorm) || !std::isnormal(static_cast<float>(unit * unit))) return false;

  const std::size_t width = round_up(packed.width, 2);
  const double most_distance = width * std::pow(std::numeric_limits<float>::epsilon() / 8, 2) * norm_in_units;
  packed.values = Buffer<std::byte>(rows.size() * width * sizeof(std::int16_t));
  packed.norms = Buffer<std::byte>(rows.size() * sizeof(float));
  auto* const multiples = reinterpret_cast<std::int16_t*>(packed.values.data());
  auto* const norms = reinterpret_cast<float*>(packed.norms.data());
  std::atomic<bool> fails = !loops<float>().takes_multiples;
  for_each_row(rows.size(), threads, [&](std::size_t i) {
    if (fails) return;
    const RoundedRow rounded = round_to_multiples(rows[i], unit, multiples + i * width);
    norms[i] = static_cast<float>(rounded.norm * unit * unit);
    if (!(rounded.distance <= most_distance)) fails = true;
  });
  if (ranks.any_of(fails)) return false;
  packed.unit = unit;
  packed.width = width;
  return true;
}

}  // namespace

Packed pack(std::span<const Row> rows, const Function& function, double allowed_rounding, int threads,
            Communicator& ranks) {
  Packed packed;
  packed.function = function;
  packed.rows = rows.size();
  packed.width = 1;
  std::size_t given = 0;
  for (const Row& row : rows) {
    given += row.size;
    if (row.size > 0) packed.width = std::max(packed.width, row.columns[row.size - 1] + std::size_t{1});
  }
  packed.width = ranks.most_of(packed.width);
  threads = threads_for(given, kEntriesPerThread, threads);

  std::vector<RowMeasure> measures(rows.size());
  for_each_row(rows.size(), threads, [&](std::size_t i) { measures[i] = measure(rows[i], function.kind); });
  double largest_norm = 0;
  packed.starts.push_back(0);
  for (const RowMeasure& row : measures) {
    packed.starts.push_back(packed.starts.back() + row.entries);
    largest_norm = std::max(largest_norm, row.norm);
  }
  const std::size_t all_rows = ranks.sum_of(rows.size()), entries = ranks.sum_of(packed.entries());

  // Tables by column must not outgrow the data.
  std::vector<std::uint32_t> used;
  if (packed.width > 8 * entries + 1) {
    used = used_columns(rows, ranks);
    packed.width = std::max<std::size_t>(used.size(), 1);
  }
  // Rows without any entry are dense too, so that sparse ones always have some.
  if (function.kind == Kind::kPrecomputed || entries == 0 ||
      entries >= kLeastDenseFill * static_cast<double>(all_rows * packed.width)) {
    packed.starts = {};
    packed.dot_cost = function.kind == Kind::kPrecomputed ? kLookUpCost : packed.width;
  } else {
    packed.columns = Buffer<std::uint32_t>(packed.entries());
    packed.dot_cost = 3 * entries / all_rows;
  }

  largest_norm = ranks.most_of(largest_norm);
  choose_precision(packed, largest_norm, allowed_rounding);
  if (used.empty() && fill_with_multiples(packed, rows, largest_norm, threads, ranks)) return packed;
  (packed.single ? fill<float> : fill<double>)(packed, rows, measures, used, threads);
  return packed;
}

}  // namespace lgpu::kernel

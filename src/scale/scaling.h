#pragma once

// What svm-scale learns from data and keeps in a range file.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

namespace lgpu {

// Empty until it has included a value.
struct Interval {
  double lower = std::numeric_limits<double>::max();
  double upper = std::numeric_limits<double>::lowest();

  void include(double value) {
    lower = std::min(lower, value);
    upper = std::max(upper, value);
  }
};

// Maps `from` onto `to`, clipping nothing. The order of the operations gives LIBSVM's very digits.
inline double rescale(double value, const Interval& from, const Interval& to) {
  if (value == from.lower) return to.lower;
  if (value == from.upper) return to.upper;
  return to.lower + (to.upper - to.lower) * (value - from.lower) / (from.upper - from.lower);
}

struct ColumnRange {
  std::uint32_t column = 0;
  Interval range;
};

struct Scaling {
  Interval target{-1, 1};
  std::vector<ColumnRange> columns;      // ascending; those not listed are dropped
  std::optional<Interval> label_target;  // without one, labels stay as they are
  Interval label_range;
};

// A T for every column. It takes memory a page at a time, since hashed features can lie billions apart.
template <class T>
class ColumnTable {
 public:
  T& operator[](std::uint32_t column) {
    const std::size_t page = column / kPageSize;
    if (page >= pages_.size()) pages_.resize(page + 1);
    if (!pages_[page]) pages_[page] = std::make_unique<Page>();
    return (*pages_[page])[column % kPageSize];
  }

  // Null if neither this column nor its neighbours were ever written.
  const T* find(std::uint32_t column) const {
    const std::size_t page = column / kPageSize;
    return page < pages_.size() && pages_[page] ? &(*pages_[page])[column % kPageSize] : nullptr;
  }

  // Calls visit(column, its T) for all that find() gives, ascending.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (std::size_t page = 0; page < pages_.size(); ++page) {
      for (std::size_t i = 0; pages_[page] && i < kPageSize; ++i) {
        visit(static_cast<std::uint32_t>(page * kPageSize + i), (*pages_[page])[i]);
      }
    }
  }

 private:
  static constexpr std::size_t kPageSize = 512;
  using Page = std::array<T, kPageSize>;

  std::vector<std::unique_ptr<Page>> pages_;
};

// Finds the columns' ranges.
class RangeSurvey {
 public:
  void add(std::uint32_t column, double value) {
    Tally& tally = tallies_[column];
    tally.range.include(value);
    ++tally.values;
  }

  // The columns that are not constant over `rows` rows, in which absent values count as 0.
  std::vector<ColumnRange> varying_columns(std::size_t rows) const {
    std::vector<ColumnRange> found;
    tallies_.for_each([&](std::uint32_t column, Tally tally) {
      if (tally.values < rows) tally.range.include(0);
      if (tally.range.lower < tally.range.upper) found.push_back({column, tally.range});
    });
    return found;
  }

 private:
  struct Tally {
    Interval range;
    std::size_t values = 0;
  };

  ColumnTable<Tally> tallies_;
};

}  // namespace lgpu

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "data/row_source.h"
#include "scale/scaling.h"

namespace lgpu {

// The lines of some scaled rows. Scaling turns absent values into others, the same in every row. Long runs of
// those are only referred to, so the size of this follows the input's even where the output is far larger.
struct ScaledRows {
  struct Insertion {
    std::size_t position = 0;  // in `text`
    std::string_view run;
  };
  struct Entry {
    std::uint32_t column = 0;
    double value = 0;
  };

  std::string text;
  std::vector<Insertion> insertions;
  std::vector<Entry> dropped;  // in columns that the scaling does not list
  std::size_t values = 0;      // in the lines

  // Shows `write` the whole text, piece by piece.
  void spell_out(FunctionRef<void(std::string_view)> write) const;
};

class RowScaler {
 public:
  // `scaling` must outlive this object, and this object its results.
  explicit RowScaler(const Scaling& scaling);

  // Many threads may call it at once. Throws Error if a result is not finite.
  void scale(std::span<const double> labels, const RowBlock& block, ScaledRows& result) const;

 private:
  struct Column {
    Interval range;  // empty if it is not listed
    Range absent;    // its part of absent_text_
  };

  double scaled_label(double label) const;
  // Says whether there was anything to write: zeros are left out.
  bool append_entry(std::string& text, std::uint32_t column, double value, const Interval& range) const;
  void append_absent(ScaledRows& result, Range run) const;

  const Scaling& scaling_;
  ColumnTable<Column> columns_;
  std::string absent_text_;  // what becomes of a row without values
  std::size_t absent_values_ = 0;
};

}  // namespace lgpu

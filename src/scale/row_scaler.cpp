#include "scale/row_scaler.h"

#include <fmt/format.h>

#include <cmath>

#include "core/error.h"
#include "io/numbers.h"

namespace lgpu {
namespace {

[[noreturn]] void throw_not_finite(std::string_view what, double value, const Interval& range) {
  throw Error(
      fmt::format("{} has the value {}, which does not scale to a finite number from the range {} to {}",
                  what, value, range.lower, range.upper));
}

}  // namespace

void ScaledRows::spell_out(FunctionRef<void(std::string_view)> write) const {
  std::size_t done = 0;
  for (const auto& [position, run] : insertions) {
    write(std::string_view(text).substr(done, position - done));
    write(run);
    done = position;
  }
  write(std::string_view(text).substr(done));
}

RowScaler::RowScaler(const Scaling& scaling) : scaling_(scaling) {
  for (const auto& [column, range] : scaling.columns) {
    const std::size_t first = absent_text_.size();
    if (append_entry(absent_text_, column, 0, range)) ++absent_values_;
    columns_[column] = {range, {first, absent_text_.size()}};
  }
}

void RowScaler::scale(std::span<const double> labels, const RowBlock& block, ScaledRows& result) const {
  result.text.clear();
  result.insertions.clear();
  result.dropped.clear();
  result.values = block.rows * absent_values_;
  for (std::size_t row = 0; row < block.rows; ++row) {
    append_double(result.text, scaled_label(labels[row]), kExactDigits);
    result.text += ' ';
    std::size_t absent_done = 0;
    for (std::size_t e = block.starts[row]; e < block.starts[row + 1]; ++e) {
      const Column* column = columns_.find(block.columns[e]);
      if (column == nullptr || column->range.lower > column->range.upper) {
        result.dropped.push_back({block.columns[e], block.values[e]});
        continue;
      }
      append_absent(result, {absent_done, column->absent.first});
      absent_done = column->absent.last;
      if (column->absent.size() > 0) --result.values;
      if (append_entry(result.text, block.columns[e], block.values[e], column->range)) ++result.values;
    }
    append_absent(result, {absent_done, absent_text_.size()});
    result.text += '\n';
  }
}

double RowScaler::scaled_label(double label) const {
  if (!scaling_.label_target) return label;
  const double scaled = rescale(label, scaling_.label_range, *scaling_.label_target);
  if (!std::isfinite(scaled)) throw_not_finite("a label", label, scaling_.label_range);
  return scaled;
}

bool RowScaler::append_entry(std::string& text, std::uint32_t column, double value,
                             const Interval& range) const {
  const double scaled = rescale(value, range, scaling_.target);
  if (scaled == 0) return false;
  if (!std::isfinite(scaled)) throw_not_finite(fmt::format("feature {}", column + 1), value, range);
  const fmt::format_int index(column + 1);
  text.append(index.data(), index.size());
  text += ':';
  append_double(text, scaled, kShortDigits);
  text += ' ';
  return true;
}

void RowScaler::append_absent(ScaledRows& result, Range run) const {
  constexpr std::size_t kLongestCopied = 128;
  const std::string_view text(absent_text_.data() + run.first, run.size());
  if (text.size() > kLongestCopied) {
    result.insertions.push_back({result.text.size(), text});
  } else if (!text.empty()) {
    result.text += text;
  }
}

}  // namespace lgpu

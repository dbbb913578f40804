#include "scale/range_file.h"

#include <fmt/format.h>

#include <cmath>
#include <string_view>

#include "core/text.h"
#include "io/decompress.h"
#include "io/line_reader.h"
#include "io/numbers.h"

namespace lgpu {
namespace {

class RangeReader {
 public:
  explicit RangeReader(const std::string& path) : file_(path, "range"), reader_(decompressed(file_), path) {}

  Scaling read() {
    Scaling scaling;
    next_line();
    if (is_heading("y")) {
      scaling.label_target = target("the labels' lower and upper limit");
      next_line();
      expect_words(2, "the labels' minimum and maximum");
      scaling.label_range = {number(0), number(1)};
      next_line();
    }
    if (!is_heading("x")) refuse("expected a line 'x', as svm-scale -s writes it");
    scaling.target = target("the features' lower and upper limit");

    std::optional<int> previous;
    while (next_line()) {
      expect_words(3, "an index, a minimum and a maximum");
      const std::optional<int> index = parse_int(words_[0]);
      if (!index || *index < 1) refuse(quote(words_[0]) + " is not an index from 1 to 2147483647");
      if (index <= previous)
        refuse(fmt::format("the index {} follows {}, but indices must ascend", *index, *previous));
      previous = index;
      const Interval range{number(1), number(2)};
      if (range.lower > range.upper) refuse("the minimum is above the maximum");
      if (range.lower < range.upper)
        scaling.columns.push_back({static_cast<std::uint32_t>(*index - 1), range});
    }
    return scaling;
  }

 private:
  // Splits the next line that has any words. At the end there are none.
  bool next_line() {
    words_.clear();
    while (words_.empty()) {
      ++line_;
      const std::optional<std::string_view> line = reader_.next();
      if (!line) return false;
      for (const char* next = line->data(); *next != '\n' && *next != '#';) {
        if (*next == '\r' && next[1] != '\n') refuse("a carriage return without a line feed");
        const std::string_view word = token_at(next);
        if (!word.empty()) words_.push_back(word);
        next += std::max<std::size_t>(word.size(), 1);
      }
    }
    return true;
  }

  bool is_heading(std::string_view name) const { return words_.size() == 1 && words_[0] == name; }

  Interval target(std::string_view meaning) {
    next_line();
    expect_words(2, meaning);
    if (number(0) >= number(1)) refuse("the lower limit is not below the upper one");
    return {number(0), number(1)};
  }

  void expect_words(std::size_t count, std::string_view meaning) const {
    if (words_.size() != count) refuse(fmt::format("expected {}", meaning));
  }

  double number(std::size_t word) const {
    const double value = parse_double(words_[word]).value_or(NAN);
    if (!std::isfinite(value)) refuse(quote(words_[word]) + " is not a finite number");
    return value;
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    reader_.refuse(fmt::format("can't read range file {}:{}: {}", file_.path(), line_, cause));
  }

  InputFile file_;
  LineReader reader_;
  std::size_t line_ = 0;  // past the last one, if one is missing
  std::vector<std::string_view> words_;
};

void append_interval(std::string& text, const Interval& interval) {
  append_double(text, interval.lower, kExactDigits);
  text += ' ';
  append_double(text, interval.upper, kExactDigits);
  text += '\n';
}

}  // namespace

Scaling read_range_file(const std::string& path) { return RangeReader(path).read(); }

std::string range_file_text(const Scaling& scaling) {
  std::string text;
  if (scaling.label_target) {
    text += "y\n";
    append_interval(text, *scaling.label_target);
    append_interval(text, scaling.label_range);
  }
  text += "x\n";
  append_interval(text, scaling.target);
  for (const auto& [column, range] : scaling.columns) {
    text += std::to_string(column + 1) + ' ';
    append_interval(text, range);
  }
  return text;
}

}  // namespace lgpu

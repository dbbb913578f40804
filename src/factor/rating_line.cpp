#include "factor/rating_line.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "core/text.h"
#include "io/messages.h"
#include "io/numbers.h"

namespace lgpu::factor {
namespace {

constexpr std::string_view kBlanks = " \t\r";

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

std::string_view without_surrounding(std::string_view text, std::string_view characters) {
  text = without_leading(text, characters);
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

// Where a separator may first come: past the quotes, if a field begins with them.
std::size_t past_quotes(std::string_view text) {
  std::size_t past = 0;
  // Within them, a quote is doubled.
  for (std::size_t at = text.find_first_not_of(' '); at < text.size() && text[at] == '"'; at = past) {
    const std::size_t closing = text.find('"', at + 1);
    if (closing == text.npos) break;
    past = closing + 1;
  }
  return past;
}

// Whether tabs alone cut the line into three fields.
bool has_three_tabbed_fields(std::string_view line) {
  for (int gaps = 0; gaps < 2; ++gaps) {
    line = without_leading(line, kBlanks);
    take_cell(line);
  }
  return !without_leading(line, kBlanks).empty();
}

// A line's first separator is its only one, so that the "3,5" of "1;2;3,5" is not taken for 3.
class Fields {
 public:
  explicit Fields(std::string_view line) : rest_(without_surrounding(line, " \r")) {
    rest_ = rest_.substr(0, rest_.find('#', 1));
    const bool has_name = !rest_.empty() && !is_digit(rest_[0]);
    // A name may have a colon, as "user_id:token" and "Unnamed: 0" do.
    const bool has_other_marks = has_name && rest_.find_first_of(",;|\t") != rest_.npos;
    const std::size_t mark = rest_.find_first_of(has_other_marks ? ",;|" : ",;|:", past_quotes(rest_));
    const std::string_view first_cell = rest_.substr(0, rest_.find('\t'));
    const bool has_tabbed_names = has_name && first_cell != rest_ && first_cell.find(' ') != rest_.npos;
    if (mark != rest_.npos && is_one_field(rest_.substr(0, mark))) {
      separator_ = rest_.substr(mark, rest_.substr(mark).starts_with("::") ? 2 : 1);
    } else if ((has_three_tabbed_fields(rest_) || has_tabbed_names) && is_one_field(first_cell)) {
      blank_ends_ = "\t";
    }
  }
  // Where text may come before the numbers, the line cannot show its separator, and a '#' begins no comment.
  Fields(std::string_view line, std::string_view separator)
      : rest_(without_surrounding(line, " \r")), separator_(separator) {}

  std::string_view separator() const { return separator_.empty() && blank_ends_ == "\t" ? "\t" : separator_; }
  bool at_end() const { return rest_.empty(); }
  // How many came before the last field, if blanks separate them.
  std::size_t tabs() const { return tabs_; }

  std::string_view next() {
    if (separator_.empty()) {
      const std::string_view gap = rest_.substr(0, rest_.find_first_not_of(kBlanks));
      tabs_ = std::count(gap.begin(), gap.end(), '\t');
      rest_.remove_prefix(gap.size());
    }
    const std::size_t from = past_quotes(rest_);
    const std::string_view field = rest_.substr(
        0, separator_.empty() ? rest_.find_first_of(blank_ends_, from) : rest_.find(separator_, from));
    rest_.remove_prefix(std::min(field.size() + separator_.size(), rest_.size()));
    return without_surrounding(field, " \t\r\"'");
  }

 private:
  // A name may have spaces in it.
  static bool is_one_field(std::string_view text) {
    text = without_surrounding(text, kBlanks);
    text.remove_prefix(past_quotes(text));
    const bool is_name = !text.empty() && !is_digit(text[0]) && text[0] != ' ';
    return text.find_first_of(is_name ? "\t" : kBlanks) == text.npos;
  }

  std::string_view rest_;
  std::string_view blank_ends_ = kBlanks;
  std::string_view separator_;  // none for runs of blanks
  std::size_t tabs_ = 0;
};

// With the line ends of old Macs, all later ratings would pass for further columns or a comment.
void refuse_inner_returns(std::string_view line) {
  if (without_surrounding(line, kBlanks).find('\r') != line.npos)
    throw BadLine{"there is a carriage return within the line; lines must end in LF or CRLF"};
}

// None unless the line may be a header.
std::vector<std::string_view> names_in(std::string_view line) {
  std::vector<std::string_view> names;
  for (Fields fields(line); !fields.at_end();) {
    const std::string_view name = fields.next();
    if (names.empty() && fields.tabs() > 0) names.emplace_back();
    if (names.size() < 3 && parse_double(name)) return {};
    names.push_back(name);
  }
  while (!names.empty() && names.back().empty()) names.pop_back();
  if (names.size() < 2) names.clear();
  return names;
}

// Of the first line of `text`.
std::vector<std::string_view> cells_in(std::string_view text) {
  std::vector<std::string_view> cells;
  for (Fields fields(take_cell(text, '\n')); !fields.at_end();) cells.push_back(fields.next());
  return cells;
}

constexpr const char* kAdviceOnHeaders = "Name every column, and call those to be read user, item and rating";

// R saves row names in a first column that the header does not name.
void refuse_row_names(std::size_t names, std::span<const std::string_view> first_row) {
  const auto leading = first_row.first(std::min<std::size_t>(first_row.size(), 4));
  if (first_row.size() != names + 1 || !std::all_of(leading.begin(), leading.end(), parse_double)) return;
  throw BadLine{fmt::format(
      "the header has a name less than the next line has fields, so the first column may hold row names. {}",
      kAdviceOnHeaders)};
}

struct Cells {
  BySide<std::string_view> ids;
  std::string_view rating;
};

// Empty if the line has a gap.
Cells first_three_cells(std::string_view line) {
  Fields fields(line);
  const std::string_view user = fields.next();
  const bool indented = fields.tabs() > 0;
  const std::string_view item = fields.next();
  const std::size_t tabs = fields.tabs();
  const std::string_view rating = fields.next();
  // A tab too many is an empty cell, and a later column must not move into its place.
  if (indented && tabs > 0) return {};
  if (tabs == 1 && fields.tabs() > 1) return {{user, item}, {}};
  if (tabs != fields.tabs() && std::max(tabs, fields.tabs()) > 1) return {};
  return {{user, item}, rating};
}

Cells named_cells(std::string_view line, const LineFormat& format) {
  Cells cells;
  std::size_t column = 0, filled = 0;
  for (Fields fields(line, format.separator); !fields.at_end(); ++column) {
    const std::string_view cell = fields.next();
    if (!cell.empty()) filled = column + 1;
    if (column == format.columns.rating) cells.rating = cell;
    for (const Side side : kSides) {
      if (column == format.columns.ids[side]) cells.ids[side] = cell;
    }
  }
  // Blanks cannot show which cell is missing.
  if (filled > format.fields || (filled < format.fields && format.separator.empty()))
    throw BadLine{fmt::format("the line has {} fields, but the header has {}. {}", filled, format.fields,
                              kAdviceOnHeaders)};
  return cells;
}

Node parse_id(std::string_view field, const char* side) {
  const double id = parse_double(field).value_or(NAN);  // NumPy saves 7 as 7.0e+00
  if (id >= 0 && id <= kLargestId && id == std::floor(id)) return static_cast<Node>(id);
  throw BadLine{
      fmt::format("the {} id {} is not a whole number from 0 to {}", side, quote(field), kLargestId)};
}

}  // namespace

std::string_view line_at(const char* text) { return {text, static_cast<const char*>(rawmemchr(text, '\n'))}; }

bool has_content(std::string_view line) {
  if (const char* advice = advice_on_foreign_file(line)) throw BadLine{advice};
  refuse_inner_returns(line);
  if (line.starts_with("%%MatrixMarket"))
    throw BadLine{"this is a Matrix Market file; remove this line, and the line of sizes"};
  line = without_leading(line, " \t\r,;");  // spreadsheets save a blank row as its separators
  // Spreadsheets' errors in the place of an id are no comments.
  constexpr std::array kErrors{"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"};
  if (line.starts_with('#'))
    return std::ranges::any_of(kErrors, [&](const char* error) { return line.starts_with(error); });
  return !line.empty() && line[0] != '%';
}

std::size_t count_title_lines(std::string_view text) {
  for (std::size_t lines = 0; !text.empty(); ++lines) {
    const std::string_view line = take_cell(text, '\n');
    if (!has_content(line)) continue;
    if (const std::vector names = names_in(line); !names.empty() && names_user_and_item(names)) return lines;
    if (parse_double(Fields(line).next())) break;
  }
  return 0;
}

bool read_header(std::string_view text, LineFormat& format) {
  const std::string_view line = take_cell(text, '\n');
  const std::vector<std::string_view> names = names_in(line);
  if (names.empty()) return false;
  const std::vector<std::string_view> first_row = cells_in(text);
  const std::optional<Columns> columns = match_columns(names, first_row);
  if (!columns)
    throw BadLine{fmt::format("the header {} leaves in doubt which columns to read. {}", quote(trimmed(line)),
                              kAdviceOnHeaders)};
  if (!columns->rating && !format.allows_unrated)
    throw BadLine{fmt::format("the header {} names no rating. {}", quote(trimmed(line)), kAdviceOnHeaders)};
  refuse_row_names(names.size(), first_row);
  format.columns = *columns;
  format.fields = names.size();
  format.separator = Fields(line).separator();
  return true;
}

void read_commented_header(std::string_view comment, std::string_view first_row, LineFormat& format) {
  const std::vector<std::string_view> names = names_in(without_leading(comment, "#% ")),
                                      cells = cells_in(first_row);
  if (names.size() != cells.size() || names.empty() || !names_user_and_item(names)) return;
  constexpr std::array<std::string_view, 8> kProse{"a", "and", "by", "for", "of", "on", "per", "the"};
  if (std::ranges::find_first_of(names, kProse) != names.end()) return;
  const std::optional<Columns> columns = match_columns(names, cells);
  if (!columns || !columns->rating) return;
  format.columns = *columns;
  format.fields = names.size();
  format.separator = Fields(first_row).separator();
}

[[gnu::flatten]] const char* scan_plain_line(const char* text, Edge& edge) {
  static constexpr std::array<double, 9> kPowers{1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8};
  const auto take_digits = [&] {
    const Digits digits = scan_digits(text);
    text += digits.count;
    return digits;
  };
  const auto take_id = [&](Node& id) {
    auto [value, count] = take_digits();
    for (; is_digit(*text) && value <= kLargestId; ++text) value = 10 * value + (*text - '0');
    id = static_cast<Node>(value);
    return count > 0 && value <= kLargestId;
  };
  if (!take_id(edge.node[kUsers])) return nullptr;
  const char separator = *text;
  const auto take_separator = [&] { return *text++ == separator && (separator != ':' || *text++ == ':'); };
  if (separator != ' ' && separator != ',' && separator != '\t' && separator != ':') return nullptr;
  if (!take_separator() || !take_id(edge.node[kItems]) || !take_separator()) return nullptr;

  const bool negative = *text == '-';
  text += static_cast<int>(negative);
  const Digits whole = take_digits();
  auto rating = static_cast<double>(static_cast<int>(whole.value));
  if (*text == '.') {
    ++text;
    const Digits fraction = take_digits();
    if (whole.count + fraction.count > 15) return nullptr;  // up to here, one division rounds correctly
    rating = (rating * kPowers[fraction.count] + static_cast<int>(fraction.value)) / kPowers[fraction.count];
  }
  edge.rating = static_cast<float>(negative ? -rating : rating);
  if (whole.count == 0) return nullptr;

  if (*text != '\n') {
    if (*text != '\r' && !take_separator()) return nullptr;
    while (take_digits().count == 8) continue;  // a timestamp
    while (*text != '\n' && *text != '\r') ++text;
    if (*text == '\r' && *++text != '\n') return nullptr;
  }
  return text + 1;
}

Edge parse_line(std::string_view line, const LineFormat& format) {
  const auto [ids, rating] = format.is_usual() ? first_three_cells(line) : named_cells(line, format);
  if (ids[kItems].empty() || (rating.empty() && !format.allows_unrated)) {
    throw BadLine{fmt::format("expected a user, an item and {}a rating, but found {}",
                              format.allows_unrated ? "perhaps " : "", quote(line))};
  }
  Edge edge{{parse_id(ids[kUsers], "user"), parse_id(ids[kItems], "item")}, NAN};
  // As R, NumPy and Weka write a missing value.
  const bool is_missing = rating.empty() || rating == "NA" || lower_case(rating) == "nan" || rating == "?";
  if (is_missing && format.allows_unrated) return edge;
  const double value = parse_double(rating).value_or(NAN);
  if (!(std::abs(value) <= std::numeric_limits<float>::max()))
    throw BadLine{fmt::format("the rating {} is not a finite number in float's range", quote(rating))};
  edge.rating = static_cast<float>(value);
  return edge;
}

}  // namespace lgpu::factor

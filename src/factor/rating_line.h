#pragma once

// One line of a file of ratings. All lines here end in '\n', and kNumberPadding readable bytes follow.

#include <string>
#include <string_view>

#include "factor/edge.h"
#include "factor/rating_columns.h"

namespace lgpu::factor {

// Why a line is refused.
struct BadLine {
  std::string cause;
};

// The line that begins at `text`, without its '\n'.
std::string_view line_at(const char* text);

// Whether it is neither blank nor a comment.
bool has_content(std::string_view line);

// How a file's lines are read.
struct LineFormat {
  // If so, such a line's rating is NaN.
  bool allows_unrated = false;
  Columns columns = {};
  // Of the header, for columns that are not the usual ones.
  std::size_t fields = 0;
  std::string separator = {};  // none for runs of blanks

  bool is_usual() const { return columns == Columns{}; }
};

// `text` begins with the file's first line with content. Returns how many lines of it are a title, which is
// all text above a header that names the user and the item.
std::size_t count_title_lines(std::string_view text);

// If the first line of `text` is a header, notes in `format` what it says. Throws BadLine if that is unclear.
bool read_header(std::string_view text, LineFormat& format);
// NumPy saves a header as a comment. It counts as one if it has a name for each cell, and the three among
// them.
void read_commented_header(std::string_view comment, std::string_view first_row, LineFormat& format);

// Reads the line at `text` if it is spelled as nearly all are, and returns the next; or else null.
const char* scan_plain_line(const char* text, Edge& edge);

// Reads any line with content. Throws BadLine.
Edge parse_line(std::string_view line, const LineFormat& format);

}  // namespace lgpu::factor

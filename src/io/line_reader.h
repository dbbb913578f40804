#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/text.h"
#include "io/decompress.h"
#include "io/line_chunks.h"

namespace lgpu {

// The lines of a text, which may begin with a byte order mark.
class LineReader {
 public:
  LineReader(Content content, std::string path)
      : content_(std::move(content)), chunker_(content_, std::move(path)) {}

  // Without its '\n', which follows it in memory as in a LineChunk. It lasts until the next call.
  std::optional<std::string_view> next() {
    std::string_view& text = chunk_.text;
    if (text.empty() && !chunker_.next(chunk_)) return std::nullopt;
    if (++number_ == 1) text.remove_prefix(skip_byte_order_mark(text.data()) - text.data());
    return take_cell(text, '\n');
  }
  // That of the last line that next() gave, from 1.
  std::size_t number() const { return number_; }

  // The remaining lines, many at a time: see LineChunker.
  bool claim(LineChunk& chunk) {
    if (chunk_.text.empty()) return chunker_.claim(chunk);
    chunk = std::exchange(chunk_, {});
    return true;
  }
  void fill(LineChunk& chunk) const { chunker_.fill(chunk); }

  char last_byte() const { return chunker_.last_byte(); }
  // See Content::refuse().
  [[noreturn]] void refuse(const std::string& message, std::size_t line = 0) const {
    content_.refuse(message, line);
  }

 private:
  Content content_;
  LineChunker chunker_;
  LineChunk chunk_;
  std::size_t number_ = 0;
};

}  // namespace lgpu

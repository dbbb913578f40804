#include "io/row_weights.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/decompress.h"
#include "io/line_chunks.h"
#include "io/messages.h"
#include "io/numbers.h"

namespace lgpu {

std::vector<double> read_row_weights(InputFile& file) {
  std::vector<double> weights;
  LineChunker chunker(decompressed(file), file.path());
  std::size_t line = 1;
  for (LineChunk chunk; chunker.next(chunk);) {
    const char* const end = chunk.text.data() + chunk.text.size();
    const char* at = line == 1 ? skip_byte_order_mark(chunk.text.data()) : chunk.text.data();
    while (at < end) {
      if (*at == '#') at = std::find(at, end, '\n');
      if (ends_token(*at)) {
        line += *at++ == '\n' ? 1 : 0;
        continue;
      }
      const ScannedNumber number = scan_number(at, end);
      if (number.end == nullptr || number.value < 0) {
        throw FileError(fmt::format("{}:{}: the row weight {} is {}", file.path(), line, quote(token_at(at)),
                                    number.end == nullptr
                                        ? "not a finite number; write plain text, with a decimal point and "
                                          "with spaces or lines between weights"
                                        : "negative"));
      }
      weights.push_back(number.value);
      at = number.end;
    }
  }
  return weights;
}

}  // namespace lgpu

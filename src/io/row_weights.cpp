#include "io/row_weights.h"

#include <fmt/format.h>

#include "core/text.h"
#include "io/decompress.h"
#include "io/line_reader.h"
#include "io/numbers.h"

namespace lgpu {

std::vector<double> read_row_weights(InputFile& file) {
  std::vector<double> weights;
  LineReader reader(decompressed(file), file.path());
  while (const std::optional<std::string_view> line = reader.next()) {
    const char* const end = line->data() + line->size() + 1;
    for (const char* at = line->data(); at < end && *at != '#';) {
      if (ends_token(*at)) {
        ++at;
        continue;
      }
      const ScannedNumber number = scan_number(at, end);
      if (number.end == nullptr || number.value < 0) {
        reader.refuse(fmt::format(
            "{}:{}: the row weight {} is {}", file.path(), reader.number(), quote(token_at(at)),
            number.end == nullptr ? "not a finite number; write plain text, with a decimal point and "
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

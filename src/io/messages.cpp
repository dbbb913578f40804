#include "io/messages.h"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>

namespace lgpu {

Error fault_at(const RowError& fault, const RowInFile& place) {
  return Error(fmt::format("{}: {}", place.file, RowError(fault.pattern(), place.row, fault.value()).what()));
}

void throw_errno(std::string_view failure) {
  const int number = errno;
  throw FileError(fmt::format("{}: {}", failure, std::generic_category().message(number)), /*line=*/0,
                  number);
}

const char* advice_on_foreign_file(std::string_view start) {
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff"))
    return "this is UTF-16; save it as UTF-8";
  if (start.starts_with("PK\x03\x04"))
    return "this is a zip archive or a workbook; unpack it, or save it as text";
  return nullptr;
}

}  // namespace lgpu

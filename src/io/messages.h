#pragma once

#include <string_view>

#include "core/error.h"

namespace lgpu {

// A failure to read or write a file. Its message starts as LIBLINEAR's does, so programs print it bare.
class FileError : public Error {
 public:
  using Error::Error;
};

// A fault in a file's text, which damage to a compressed file may have caused. See parse_in_pipeline().
class BadText : public FileError {
 public:
  using FileError::FileError;
};

// "`failure`: " and the system's words for errno.
[[noreturn]] void throw_errno(std::string_view failure);

// What to do with a file that begins like this, if it is not text that we read; else null.
const char* advice_on_foreign_file(std::string_view start);

}  // namespace lgpu

#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/diagnostics.h"
#include "core/error.h"

namespace lgpu {

// A failure to read or write a file. Its message starts as LIBLINEAR's does, so programs print it bare.
class FileError : public Error {
 public:
  explicit FileError(const std::string& message, std::size_t line = 0, int error_number = 0)
      : Error(message), line_(line), error_number_(error_number) {}

  std::size_t line() const { return line_; }          // of a data file, from 1; else 0
  int error_number() const { return error_number_; }  // errno, if the system refused; else 0

 private:
  std::size_t line_;
  int error_number_;
};

// A fault in a file's text, which damage to a compressed file may have caused. See parse_in_pipeline().
class BadText : public FileError {
 public:
  using FileError::FileError;
};

// Where a message tells the user to look for a row, which is numbered from 0.
struct RowInFile {
  std::string file;
  std::size_t row = 0;
};

// The fault as the user should read it: after the file's name, and with the row's number in that file.
Error fault_at(const RowError& fault, const RowInFile& place);

// "`failure`: " and the system's words for errno.
[[noreturn]] void throw_errno(std::string_view failure);

// What to do with a file that begins like this, if it is not text that we read; else null.
const char* advice_on_foreign_file(std::string_view start);

}  // namespace lgpu

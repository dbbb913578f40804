#pragma once

#include <vector>

#include "io/input_file.h"

namespace lgpu {

// A file of finite numbers that are not negative, separated by white space and perhaps compressed. '#' begins
// a comment. Throws FileError, naming the line.
std::vector<double> read_row_weights(InputFile& file);

}  // namespace lgpu

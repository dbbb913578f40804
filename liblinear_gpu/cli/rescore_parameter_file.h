#pragma once

#include <span>
#include <string>

#include "core/function_ref.h"

namespace lgpu::cli {

// Gives `take` the words of each line of options, as a command line would have them. A line may also be
// `name = value`, without the dashes. An Error, also one from `take`, comes out with the file and the line.
void read_parameter_file(const std::string& path, FunctionRef<void(std::span<char* const>)> take);

}  // namespace lgpu::cli

#pragma once

#include <string>

#include "comm/communicator.h"
#include "core/observer.h"
#include "factor/ratings.h"

namespace lgpu::factor {

// Whether a line may lack its rating, which is then NaN.
enum class Unrated { kRefused, kAllowed };

// Reads lines of "user item rating", in any of the forms that docs/factorisation.md lists. Each rank gets a
// stretch of the file. Throws FileError for a bad line, or if there are no ratings at all.
Ratings read_ratings(const std::string& path, int threads, Communicator& ranks, Observer& observer,
                     Unrated unrated = Unrated::kRefused);

}  // namespace lgpu::factor

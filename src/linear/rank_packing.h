#pragma once

// Packing one rank's part of X. All ranks call these together.

#include "backend/rank_part.h"
#include "data/pack.h"

namespace lgpu {

Survey survey_of_all(const Survey& own, const RankPart& part);

// Ranks with different rows get the same columns. The dataset's sum of squares is that of all of X.
Dataset pack_part(RowSource& rows, const Survey& own, PackOptions options, const RankPart& part);

}  // namespace lgpu

#pragma once

namespace lgpu {

class Communicator;

// How X is cut among ranks: each has some rows, or some features of every row.
enum class Partition { kRows, kFeatures };

// Says that a matrix is one rank's part of X.
struct RankPart {
  Communicator* ranks = nullptr;  // null: it is all of X
  Partition partition = Partition::kRows;

  bool is_cut(Partition by) const { return ranks != nullptr && partition == by; }
};

}  // namespace lgpu

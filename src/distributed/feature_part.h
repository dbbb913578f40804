#pragma once

#include <cstddef>
#include <vector>

#include "comm/communicator.h"
#include "data/row_source.h"

namespace lgpu {

// One rank's features of all ranks' rows. Of P ranks, rank r has the columns r, r + P, r + 2P and so on,
// which evens out frequent and rare ones.
class FeaturePart final : public RowSource {
 public:
  // All ranks call it together. They release their rows as they send them.
  FeaturePart(RowSource& own_rows, Communicator& ranks);

  static std::size_t columns_of(int rank, int ranks, std::size_t all_columns) {
    return (all_columns + ranks - 1 - rank) / ranks;
  }

  std::size_t rows() const override { return blocks_.empty() ? 0 : blocks_.back().rows.last; }
  std::size_t columns() const override { return columns_; }
  void scan(Range rows, Visitor visit) const override;

 private:
  struct Block {
    Range rows;
    Bytes message;
  };

  std::size_t columns_;
  std::vector<Block> blocks_;
};

}  // namespace lgpu

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "comm/communicator.h"
#include "io/data_file.h"
#include "io/messages.h"

namespace lgpu {

// Whether the name has a "%r", and so stands for a file for each rank.
bool names_own_files(const std::string& path);
// `path` with the rank's number in the place of each "%r".
std::string path_of_rank(std::string path, int rank);

// A data file that the ranks read together, as one rank sees it: all labels, but the others' rows are empty.
// The rows are in the order of the ranks. Each rank reads
//   - its own file, if the name has a "%r";
//   - else its part of the file, which it shares with the ranks that find the same content under that name.
//     That must be all ranks, unless the name ends in ".sub", as the shards of MPI-LIBLINEAR do.
class ClusterFile final : public RowSource {
 public:
  ClusterFile(const std::string& path, ReadOptions options, Communicator& ranks, Observer& observer);

  std::span<const double> labels() const {
    return all_labels_.size() > 0 ? std::span<const double>(all_labels_) : own_.labels();
  }
  // Where each rank's rows begin, and their total.
  const std::vector<std::size_t>& starts() const { return starts_; }
  RowInFile locate(std::size_t row) const;

  std::size_t rows() const override { return starts_.back(); }
  std::size_t columns() const override { return columns_; }
  void scan(Range rows, Visitor visit) const override;
  void release(Range rows) override { own_.release(own_among(rows)); }
  void restore() override { own_.restore(); }

 private:
  Range own_among(Range rows) const;  // numbered as in own_

  std::string path_;
  InputFile input_;
  std::vector<std::uint64_t> files_;  // by rank; equal where ranks share a file
  DataFile own_;
  std::vector<std::size_t> starts_;
  std::size_t first_own_;
  std::size_t columns_;
  Buffer<double> all_labels_;  // empty on a single rank
};

}  // namespace lgpu

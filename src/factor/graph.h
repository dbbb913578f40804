#pragma once

#include <cstddef>
#include <vector>

#include "comm/communicator.h"
#include "factor/ratings.h"

namespace lgpu::factor {

using Degrees = std::vector<std::size_t>;

// What every rank knows of all ratings. Nodes are the ids that have any, numbered in ascending order.
struct Graph {
  BySide<std::vector<Node>> ids;
  BySide<Degrees> degrees;  // the items' are left to the Partition, which must count them anyway
  std::size_t edges = 0;
  double mean = 0, deviation = 0;  // of the ratings
  bool all_equal = false;          // which the deviation, with its rounding, cannot tell
  // Users stay in the cache and on their rank while items pass by, so the larger side takes the users' role.
  bool transposed = false;
};

// Also turns the edges' ids into the graph's nodes.
Graph make_graph(Ratings& ratings, int threads, Communicator& ranks);

// The same for other edges. An id that the graph lacks becomes kNoNode.
void number_nodes(Ratings& ratings, const Graph& graph, int threads);

// Of these edges alone.
Degrees count_degrees(Ratings& ratings, Side side, std::size_t nodes, int threads);

}  // namespace lgpu::factor

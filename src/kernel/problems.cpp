#include "kernel/problems.h"

#include "kernel/precomputed.h"

namespace lgpu::kernel {
namespace {

// Calls visit(group, row, home).
template <class Visit>
void for_each_variable(const Problems& problems, const ClassPair& problem, const Visit& visit) {
  const auto visit_group = [&](std::size_t c, std::size_t place) {
    for (const std::uint32_t row : problems.groups[c].rows) visit(c, row, row * problems.per_row + place);
  };
  if (problem.positive == problem.negative) {
    for (std::size_t c = 0; c < problems.groups.size(); ++c) visit_group(c, problem.positive);
  } else {
    visit_group(problem.positive, place_against(problem.positive, problem.negative));
    visit_group(problem.negative, place_against(problem.negative, problem.positive));
  }
}

}  // namespace

Packed TrainingData::pack_shard() const {
  if (options.function.kind == Kind::kPrecomputed) check_precomputed(shard, resources.ranks);
  return pack_for(shard.own(), magnitudes, options, resources.threads, resources.ranks);
}

Problems::Problems(const TrainingData& data, std::vector<Group> kept)
    : options(data.options),
      labels(data.labels),
      groups(std::move(kept)),
      one_vs_all(options.one_vs_all && groups.size() > 2),
      per_row(one_vs_all                  ? groups.size()
              : has_classes(options.type) ? groups.size() - 1
                                          : 1) {
  for (std::size_t a = 0; a < groups.size(); ++a) {
    if (one_vs_all || !has_classes(options.type)) pairs.push_back({a, a});
    for (std::size_t b = a + 1; b < groups.size() && !one_vs_all; ++b) pairs.push_back({a, b});
  }
}

std::vector<std::size_t> Problems::homes_of(const ClassPair& problem) const {
  std::vector<std::size_t> homes;
  for_each_variable(*this, problem, [&](std::size_t, std::uint32_t, std::size_t at) { homes.push_back(at); });
  return homes;
}

std::vector<Example> Problems::examples_of(const ClassPair& problem) const {
  std::vector<Example> examples;
  for_each_variable(*this, problem, [&](std::size_t c, std::uint32_t row, std::size_t) {
    const double target = is_regression(options.type) ? labels[row] : c == problem.positive ? 1 : -1;
    examples.push_back({row, target, cost_of(groups[c], row, options)});
  });
  return examples;
}

void Problems::check_nu() const {
  if (options.type != Type::kNuSvc) return;
  for (const ClassPair& problem : pairs) {
    if (is_feasible(examples_of(problem), options.nu)) continue;
    throw Error("specified nu is infeasible: it can be at most twice the smaller class's share of a pair");
  }
}

}  // namespace lgpu::kernel

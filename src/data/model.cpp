#include "data/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/buffer.h"
#include "core/error.h"

namespace lgpu {
namespace {

constexpr std::array<std::pair<Solver, std::string_view>, 12> kSolverNames{{
    {Solver::kLogistic, "L2R_LR"},
    {Solver::kSquaredHingeDual, "L2R_L2LOSS_SVC_DUAL"},
    {Solver::kSquaredHinge, "L2R_L2LOSS_SVC"},
    {Solver::kHingeDual, "L2R_L1LOSS_SVC_DUAL"},
    {Solver::kCrammerSinger, "MCSVM_CS"},
    {Solver::kL1SquaredHinge, "L1R_L2LOSS_SVC"},
    {Solver::kL1Logistic, "L1R_LR"},
    {Solver::kLogisticDual, "L2R_LR_DUAL"},
    {Solver::kSquaredRegression, "L2R_L2LOSS_SVR"},
    {Solver::kSquaredRegressionDual, "L2R_L2LOSS_SVR_DUAL"},
    {Solver::kAbsoluteRegressionDual, "L2R_L1LOSS_SVR_DUAL"},
    {Solver::kOneClass, "ONECLASS_SVM"},
}};

}  // namespace

std::optional<Solver> solver_from_number(int number) {
  const auto solver = static_cast<Solver>(number);
  return solver_name(solver).empty() ? std::nullopt : std::optional(solver);
}

std::optional<Solver> solver_from_name(std::string_view name) {
  for (const auto& [solver, known] : kSolverNames) {
    if (known == name) return solver;
  }
  return std::nullopt;
}

std::string_view solver_name(Solver solver) {
  for (const auto& [known, name] : kSolverNames) {
    if (known == solver) return name;
  }
  return {};
}

Weights allocate_weights(const ModelShape& shape) {
  const std::size_t count = shape.weight_count();
  if (count > kMaxWeights) {
    throw Error(fmt::format("the model is too large: {} features x {} weights each is past the limit of {}",
                            shape.weight_rows(), shape.outputs(), kMaxWeights));
  }
  Weights weights(static_cast<double*>(std::calloc(std::max<std::size_t>(count, 1), sizeof(double))));
  if (!weights) throw OutOfMemory(fmt::format("out of memory for a model of {} weights", count));
  advise_huge_pages(weights.get(), count * sizeof(double));
  return weights;
}

}  // namespace lgpu

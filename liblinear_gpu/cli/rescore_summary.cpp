#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "cli/rescore_findings.h"

namespace lgpu::cli {

std::string describe_method(const RescoreCommand& command, const Findings& findings) {
  const std::string_view method = command.compete
                                      ? "the best PSM of each spectrum (target-decoy competition, -Y)"
                                  : command.mix_max  ? "all PSMs, by mix-max (-y)"
                                  : findings.mix_max ? "all PSMs, by mix-max"
                                                     : "all PSMs, by counting decoys";
  return fmt::format("The search is taken as {}, since {}. The q-values come from {}.",
                     findings.search.is_separate ? "separate" : "concatenated", findings.search.reason,
                     method);
}

std::vector<double> reported_thresholds(const RescoreCommand& command) {
  const std::set<double> thresholds{0.001, 0.01, 0.05, command.learning.training.test_fdr};
  return {thresholds.begin(), thresholds.end()};
}

std::string summary_json(const RescoreCommand& command, const Findings& findings) {
  using Json = nlohmann::ordered_json;
  const rescore::PsmTable& table = findings.table;
  Json json = {{"version", LIBLINEAR_GPU_VERSION},
               {"inputs", command.inputs},
               {"targets", table.targets},
               {"decoys", table.decoys()},
               {"spectra", findings.spectra},
               {"search", findings.search.is_separate ? "separate" : "concatenated"},
               {"competition", command.compete},
               {"mix_max", findings.mix_max},
               {"method", describe_method(command, findings)},
               {"seed", command.learning.seed},
               {"percolator_folds", command.learning.percolator_folds},
               {"splits", findings.learned.splits},
               {"model_discarded", findings.learned.is_discarded}};
  for (const Findings::Level& level : findings.levels()) {
    const rescore::Ranking& ranking = level.ranking;
    Json& counts = json[std::string(level.key)];
    counts["targets"] = ranking.targets();
    counts["decoys"] = ranking.size() - ranking.targets();
    counts["pi0"] = ranking.pi0;
    counts["added_decoys"] = ranking.added_decoys;
    for (const double q : reported_thresholds(command))
      counts["accepted"][fmt::format("{}", q)] = ranking.targets_up_to(q);
  }
  json["features"] = table.feature_names;
  json["weights"] = findings.learned.mean_model();
  json["warnings"] = findings.warnings;
  json["device"] = findings.device;
  json["threads"] = command.machine.threads;
  for (const auto& [phase, seconds] : findings.seconds) json["seconds"][phase] = seconds;
  // Names from the input need not be UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace lgpu::cli

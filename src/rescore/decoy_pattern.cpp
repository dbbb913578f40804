#include "rescore/decoy_pattern.h"

#include <algorithm>
#include <unordered_map>

namespace lgpu::rescore {

DecoyPattern find_decoy_pattern(const std::string& given, std::span<const std::string_view> decoys,
                                std::span<const std::string_view> targets) {
  const auto count = [](const DecoyPattern& pattern, std::span<const std::string_view> names) -> std::size_t {
    return std::count_if(names.begin(), names.end(),
                         [&](std::string_view name) { return pattern.marks(name); });
  };
  if (!given.empty()) return {given, count({given, true}, decoys) > count({given, false}, decoys)};
  for (const bool is_suffix : {false, true}) {
    std::unordered_map<std::string_view, std::size_t> counts;
    for (const std::string_view name : decoys) {
      const std::size_t underscore = is_suffix ? name.rfind('_') : name.find('_');
      if (underscore == std::string_view::npos) continue;
      ++counts[is_suffix ? name.substr(underscore) : name.substr(0, underscore + 1)];
    }
    for (const auto& [text, holders] : counts) {
      if (2 * holders <= decoys.size()) continue;  // a few decoy peptides are in target proteins too
      DecoyPattern pattern{std::string(text), is_suffix};
      if (2 * count(pattern, targets) <= targets.size()) return pattern;
    }
  }
  return {};
}

}  // namespace lgpu::rescore

#include "core/cpu_quota.h"

#include <algorithm>
#include <fstream>

namespace lgpu {
namespace {

// A group without a limit says "max" in version 2, and -1 in version 1.
std::optional<long> quota_of(const std::string& folder, bool version_2) {
  long quota = 0, period = 0;
  if (version_2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional((quota + period - 1) / period) : std::nullopt;
}

}  // namespace

// A container may have its own group mounted as the root, while the path is the host's. Then only that root
// exists.
std::optional<long> cpu_quota(const std::string& memberships, const std::string& mount) {
  std::optional<long> least;
  std::ifstream lines(memberships);
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    const bool version_2 = controllers.empty();
    if (!version_2 && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    const std::string root = version_2 ? mount : mount + "/cpu";
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      if (const auto quota = quota_of(root + path, version_2))
        least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

}  // namespace lgpu
